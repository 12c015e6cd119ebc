// Explicit vectors. Index an array with Lanes to load or store a Simd, and compute on it as on any
// Scalar. A width may be 1 to 256 whatever the CPU has: wide vectors take several registers.
#ifndef ENGINE_VALUE_SIMD_H_
#define ENGINE_VALUE_SIMD_H_

#include <functional>
#include <vector>

#include "engine/value/scalar.h"
#include "engine/value/value.h"

namespace einloom::value {

// The elements of this type that fit one register. A complex Simd keeps its parts in two.
int NativeLanes(DType dtype);

// Covers [0, count) with whole Lanes, and then with one that is masked if any are left.
void ForSimd(const Operand& count, int width, const std::function<void(const Lanes&)>& body);

// Runs `body`, in which arithmetic on the lanes that aren't touched fails no check.
void WithOnly(const Lanes& lanes, const std::function<void()>& body);

Simd Splat(const Operand& value, int width);

// 0, 1, 2 and so on.
Simd LaneNumbers(int width, DType dtype = DType::kInt32);

Scalar Lane(const Simd& vector, int lane);

// Lane i of the result is lane picks[i] of `first` followed by `second`, which have one type.
Simd Shuffle(const Simd& first, const Simd& second, const std::vector<int>& picks);

// These combine the upper half of the lanes with the lower, until one is left.
Scalar SumLanes(const Simd& vector);
Scalar MinLanes(const Simd& vector);
Scalar MaxLanes(const Simd& vector);

namespace internal {
// Asks for the cache line that is so many real numbers past the array's first. It may lie outside.
void Prefetch(const Value& array, const Operand& offset);
int CheckedWidth(int64_t width);
}  // namespace internal

}  // namespace einloom::value

#endif  // ENGINE_VALUE_SIMD_H_
