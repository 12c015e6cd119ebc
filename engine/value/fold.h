// The meaning of each operation on known numbers. The compute context runs on it and the emit
// context folds with it; generated code must give the same bits, but for the payload of a NaN.
#ifndef ENGINE_VALUE_FOLD_H_
#define ENGINE_VALUE_FOLD_H_

#include <cstddef>
#include <optional>
#include <span>

#include "engine/value/datum.h"

namespace einloom::value::internal {

// The result, if the operands are known or if it is exactly one of them, as with an integer x + 0.
std::optional<Datum> Fold(Op op, Type result, std::span<const Datum> operands);

// Lane i of the result is lane picks[i] of `first` followed by `second`. Both are known.
Datum FoldShuffle(const Datum& first, const Datum& second, std::span<const uint64_t> picks);

Datum KnownLanes(DType dtype, std::vector<uint64_t> lanes);

// Reads `count` lanes that are `stride` elements apart. The rest are 0.
Datum ReadLanes(const std::byte* first, Type type, int64_t stride, int64_t count);
void WriteLanes(std::byte* first, const Datum& datum, int64_t stride, int64_t count);

}  // namespace einloom::value::internal

#endif  // ENGINE_VALUE_FOLD_H_
