#include "engine/ranges/linear/patch.h"

#include <algorithm>

#include "engine/ranges/tensor/grid.h"

namespace einloom::ranges::linear {
namespace {

bool IsView(const ops::Term& term) { return term.primitive().kind == ops::Primitive::Kind::kView; }

// The index in the source of the patch's first element.
Shape StartOf(const ops::Term& term, const Patch& patch) {
  if (!IsView(term)) return patch.origin;
  const ops::Primitive& view = term.primitive();
  Shape start = view.origins[0];
  for (size_t axis = 0; axis < view.axes.size(); ++axis) {
    const ops::AxisStep& to = view.axes[axis];
    if (to.axis >= 0) start[to.axis] += patch.origin[axis] * int64_t{to.step};
  }
  return start;
}

std::vector<int64_t> Offsets(const Shape& extents, const Strides& strides, int64_t first) {
  std::vector<int64_t> offsets = OffsetTable(extents, strides);
  for (int64_t& offset : offsets) offset += first;
  return offsets;
}

}  // namespace

Reach ReachOf(const Patch& patch, int axis) {
  Reach reach{patch.origin[axis], patch.origin[axis] + patch.extents[axis] - 1};
  for (const Slide& slide : patch.slides) {
    if (slide.axis == axis)
      (slide.step < 0 ? reach.first : reach.last) += slide.step * (slide.count - 1);
  }
  return reach;
}

Patch Around(const Patch& a, const Patch& b) {
  Patch both = a;
  for (size_t axis = 0; axis < a.origin.size(); ++axis) {
    both.origin[axis] = std::min(a.origin[axis], b.origin[axis]);
    both.extents[axis] =
        std::max(a.origin[axis] + a.extents[axis], b.origin[axis] + b.extents[axis]) -
        both.origin[axis];
  }
  return both;
}

const ops::Primitive& SourceOf(const ops::Term& term) {
  return IsView(term) ? term.primitive().inputs[0].primitive() : term.primitive();
}

Patch InSource(const ops::Term& term, const Patch& patch) {
  if (!IsView(term)) return patch;
  const ops::AxisMap& axes = term.primitive().axes;
  Patch seen{StartOf(term, patch), Shape(SourceOf(term).shape.size(), 1), patch.slides};
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis].axis < 0) continue;
    const int64_t span = (patch.extents[axis] - 1) * int64_t{axes[axis].step};
    seen.origin[axes[axis].axis] += std::min<int64_t>(span, 0);
    seen.extents[axes[axis].axis] += std::abs(span);
  }
  for (Slide& slide : seen.slides) {
    if (slide.axis < 0) continue;
    const ops::AxisStep& to = axes[slide.axis];
    slide = to.axis < 0 ? Slide() : Slide{to.axis, slide.step * int64_t{to.step}, slide.count};
  }
  return seen;
}

std::vector<int64_t> PlacesIn(const Patch& around, const ops::Term& term, const Patch& patch) {
  Strides strides = RowMajorStrides(around.extents);
  const Shape start = StartOf(term, patch);
  int64_t first = 0;
  for (size_t axis = 0; axis < start.size(); ++axis)
    first += (start[axis] - around.origin[axis]) * strides[axis];
  if (IsView(term)) strides = ops::StridesAlong(term.primitive().axes, strides);
  return Offsets(patch.extents, strides, first);
}

std::vector<int64_t> PositionsOf(const Patch& patch, const Shape& shape) {
  const Strides strides = RowMajorStrides(shape);
  int64_t first = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) first += patch.origin[axis] * strides[axis];
  return Offsets(patch.extents, strides, first);
}

std::vector<Interval> BoundsOver(const AbstractTensor& source, const Patch& patch) {
  std::vector<BlockRuns> runs(patch.origin.size());
  for (int axis = 0; axis < std::ssize(runs); ++axis) {
    const Reach reach = ReachOf(patch, axis);
    const int64_t count = patch.extents[axis];
    for (int64_t i = 0; i < count; ++i) {
      runs[axis].push_back({BlockAt(source.splits[axis], reach.first + i),
                            BlockAt(source.splits[axis], reach.last - (count - 1 - i))});
    }
  }
  return Regrid(source.blocks, CountsOf(source.splits), runs);
}

std::vector<Interval> BoundsOver(const AbstractTensor& source, const ops::Term& term,
                                 const Patch& patch) {
  if (!IsView(term)) return BoundsOver(source, patch);
  const Patch seen = InSource(term, patch);
  const std::vector<Interval> all = BoundsOver(source, seen);
  std::vector<Interval> bounds;
  bounds.reserve(patch.size());
  for (const int64_t place : PlacesIn(seen, term, patch)) bounds.push_back(all[place]);
  return bounds;
}

}  // namespace einloom::ranges::linear
