// Reads the elements of constants, which may have any type and any strides.
#ifndef ENGINE_RANGES_TENSOR_ELEMENTS_H_
#define ENGINE_RANGES_TENSOR_ELEMENTS_H_

#include <cstdint>
#include <span>

#include "engine/ranges/abstract_tensor.h"

namespace einloom::ranges {

// Those at `base` plus each of `offsets`. Integers beyond 2^53 are rounded to nearest.
void ReadElements(const Tensor& tensor, int64_t base, std::span<const int64_t> offsets, double* to);

// The size of each axis, or 1 if its stride is 0.
Shape DistinctShape(const Tensor& tensor);

// The places at which a slice differs from the one before it. An axis that has more than
// `max_blocks` is cut evenly into so many.
Splits FindChanges(const Tensor& tensor, int64_t max_blocks);

// The hull of each block, in one pass. The tensor is not empty, and an axis of stride 0 not split.
AbstractTensor Summarise(const Tensor& tensor, Splits splits);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_TENSOR_ELEMENTS_H_
