// Where tensors lie. Whatever makes a tensor chooses the order of its axes in memory, a view is
// strides over its source, and a part of a join is made inside the join.
#ifndef ENGINE_MODEL_LAYOUT_H_
#define ENGINE_MODEL_LAYOUT_H_

#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "engine/exec/program.h"
#include "engine/model/fusion.h"

namespace einloom::model {

struct Placed {
  Location location;  // Of the element at index 0.
  Sizes strides;
};

// The axes of a tensor from the outermost in memory to the innermost.
using AxisOrder = std::vector<int>;

// The order in which a tensor with these strides lies, or row-major if it repeats along an axis.
AxisOrder OrderOf(const Sizes& shape, const Sizes& strides);

// Of a tensor of this shape, for loops that are in the order `loops` and reach it through `map`.
AxisOrder OrderThrough(const AxisOrder& loops, const ops::AxisMap& map, const Sizes& shape);

AxisOrder RowMajorOrder(size_t rank);

// Of a tensor without gaps.
Sizes StridesOf(const Sizes& shape, const AxisOrder& order);

class Layout {
 public:
  Layout(const Fusion& fusion, Program& program) : fusion_(fusion), program_(program) {}

  // Null if it has no place yet.
  const Placed* Find(const ops::Primitive& primitive) const;
  const Placed& Set(const ops::Primitive& primitive, Placed placed);

  Placed NewArray(DType dtype, const Sizes& shape, const AxisOrder& order);

  // Whatever makes this tensor is to keep the elements along an axis side by side.
  void WantInnermost(const ops::Primitive& primitive, int axis);

  // Finds room for a tensor that is about to be made, and would like to be in this order.
  const Placed& Choose(const ops::Primitive& primitive, const AxisOrder& order);

  // The block of a join, which has its place, for one of its inputs.
  Placed PartOf(const ops::Primitive& join, size_t input) const;
  bool IsMadeInPlace(const ops::Primitive& join, size_t input) const {
    return made_in_place_.contains({&join, input});
  }

  // Throws Error (kInternal) if an array of this shape would reach outside its buffer. Kernels
  // don't check their accesses, so a slip in lowering would otherwise damage the heap.
  void CheckInside(const Placed& placed, DType dtype, const Sizes& shape) const;

 private:
  const Placed& Choose(const ops::Primitive& primitive, const AxisOrder& order, int depth);

  const Fusion& fusion_;
  Program& program_;
  std::unordered_map<const ops::Primitive*, Placed> placed_;
  std::unordered_map<const ops::Primitive*, int> innermost_;
  std::set<std::pair<const ops::Primitive*, size_t>> made_in_place_;
};

}  // namespace einloom::model

#endif  // ENGINE_MODEL_LAYOUT_H_
