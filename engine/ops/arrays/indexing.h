// What square brackets do to an array, as in NumPy: integers, slices, None, an ellipsis and arrays
// of integers.
#ifndef ENGINE_OPS_ARRAYS_INDEXING_H_
#define ENGINE_OPS_ARRAYS_INDEXING_H_

#include <span>

#include "engine/ops/arrays/builder.h"

namespace einloom::ops::arrays {

// A bound that is left out holds nothing.
struct Slice {
  Operand start;
  Operand stop;
  int64_t step = 1;
};

// The bounds are the start, the stop and the step.
Object SliceObject(Builder& b, std::span<const Object> bounds);
Object EllipsisObject(Builder& b);

Operand Cut(Builder& b, const Operand& x, int64_t axis, const Slice& slice);
Operand Flip(Builder& b, const Operand& x, const Integers& axes);

Object GetItem(Builder& b, const Object& array, std::span<const Object> indices);
// What `x` is after `x[indices] = item`.
Operand WithItem(Builder& b, const Operand& x, std::span<const Object> indices,
                 const Operand& item);

// `item` in the shape of `target`. Refuses one that would make that larger.
Operand BroadcastTo(Builder& b, const Operand& item, const Operands& target);

}  // namespace einloom::ops::arrays

#endif  // ENGINE_OPS_ARRAYS_INDEXING_H_
