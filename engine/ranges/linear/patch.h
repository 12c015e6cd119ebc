// A box of a tensor's elements that may slide. The elements of a convolution's channel all have the
// same coefficients, each over its own window. So one patch with one set of coefficients stands for
// them all, and its element has the bounds of every place that it slides to.
#ifndef ENGINE_RANGES_LINEAR_PATCH_H_
#define ENGINE_RANGES_LINEAR_PATCH_H_

#include <vector>

#include "engine/ops/primitive.h"
#include "engine/ranges/abstract_tensor.h"

namespace einloom::ranges::linear {

// The patch takes `count` places, `step` apart along an axis. With no axis it stays.
struct Slide {
  int axis = -1;
  int64_t step = 0;
  int64_t count = 1;

  bool operator==(const Slide&) const = default;
};

// It lies within its tensor wherever it slides. Lists of its elements are in row-major order.
struct Patch {
  Shape origin;
  Shape extents;
  std::vector<Slide> slides;  // One for each axis of the tensor that is being bounded.

  int64_t size() const { return ElementCount(extents); }
};

// The least and the greatest index along an axis, over all its places.
struct Reach {
  int64_t first = 0;
  int64_t last = 0;
};
Reach ReachOf(const Patch& patch, int axis);

// The least box around both. It slides as `a` does.
Patch Around(const Patch& a, const Patch& b);

// What a kView shows, or else the term's own primitive.
const ops::Primitive& SourceOf(const ops::Term& term);
// The least patch of that which has the elements of a patch of the term.
Patch InSource(const ops::Term& term, const Patch& patch);
// Where each of those elements is in `around`, a patch of the source that has them all.
std::vector<int64_t> PlacesIn(const Patch& around, const ops::Term& term, const Patch& patch);

// The row-major position of each element in a tensor of this shape, before it slides.
std::vector<int64_t> PositionsOf(const Patch& patch, const Shape& shape);

// For each element of a patch of `source`, or of a term whose source that is.
std::vector<Interval> BoundsOver(const AbstractTensor& source, const Patch& patch);
std::vector<Interval> BoundsOver(const AbstractTensor& source, const ops::Term& term,
                                 const Patch& patch);

}  // namespace einloom::ranges::linear

#endif  // ENGINE_RANGES_LINEAR_PATCH_H_
