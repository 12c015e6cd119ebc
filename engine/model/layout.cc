#include "engine/model/layout.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "engine/value/memory_layout.h"

namespace einloom::model {

using ops::Primitive;

namespace {

// Axes of size 1 matter only to a join along them. They keep their row-major places if the others
// have theirs, but never come last, where they would put gaps between a part's elements.
AxisOrder WithUnitAxes(const AxisOrder& others, const Sizes& shape) {
  AxisOrder order;
  const bool row_major = std::ranges::is_sorted(others);
  const int last = others.empty() || !row_major ? -1 : others.back();
  for (int axis = last + 1; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) order.push_back(axis);
  }
  const AxisOrder rest = row_major ? RowMajorOrder(last + 1) : others;
  order.insert(order.end(), rest.begin(), rest.end());
  return order;
}

}  // namespace

AxisOrder RowMajorOrder(size_t rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Sizes StridesOf(const Sizes& shape, const AxisOrder& order) {
  if (shape.IsFixed()) return value::MemoryLayout::Ordered(shape, order).strides();
  Sizes strides(shape.size());
  Size stride = 1;
  for (const int axis : std::views::reverse(order))
    strides[axis] = std::exchange(stride, stride * shape[axis]);
  return strides;
}

AxisOrder OrderOf(const Sizes& shape, const Sizes& strides) {
  AxisOrder order = RowMajorOrder(shape.size());
  std::erase_if(order, [&](int axis) { return shape[axis] == 1; });
  if (std::ranges::all_of(order, [&](int axis) { return !Same(strides[axis], 0); }))
    std::ranges::stable_sort(order, {}, [&](int axis) { return -strides[axis].Magnitude(); });
  return WithUnitAxes(order, shape);
}

AxisOrder OrderThrough(const AxisOrder& loops, const ops::AxisMap& map, const Sizes& shape) {
  AxisOrder order;
  for (const int loop : loops) {
    if (map[loop].axis < 0) continue;
    std::erase(order, map[loop].axis);
    order.push_back(map[loop].axis);
  }
  return WithUnitAxes(order, shape);
}

const Placed* Layout::Find(const Primitive& primitive) const {
  const auto found = placed_.find(&primitive);
  return found == placed_.end() ? nullptr : &found->second;
}

const Placed& Layout::Set(const Primitive& primitive, Placed placed) {
  return placed_[&primitive] = std::move(placed);
}

Placed Layout::NewArray(DType dtype, const Sizes& shape, const AxisOrder& order) {
  return {program_.Add({.bytes = ByteSize(dtype, shape)}), StridesOf(shape, order)};
}

void Layout::WantInnermost(const Primitive& primitive, int axis) {
  innermost_[&primitive] = axis;
  if (primitive.kind != Primitive::Kind::kAssemble) return;
  for (const ops::Term& part : primitive.inputs) innermost_[&part.primitive()] = axis;
}

const Placed& Layout::Choose(const Primitive& primitive, const AxisOrder& order) {
  AxisOrder wanted = order;
  if (const auto innermost = innermost_.find(&primitive); innermost != innermost_.end()) {
    std::erase(wanted, innermost->second);
    wanted.push_back(innermost->second);
  }
  return Choose(primitive, wanted, 0);
}

const Placed& Layout::Choose(const Primitive& primitive, const AxisOrder& order, int depth) {
  // A longer chain of joins, such as a cache that grows, is copied now and then.
  constexpr int kMostDepth = 16;
  if (const Placed* placed = Find(primitive)) return *placed;
  const auto readers = fusion_.readers.find(&primitive);
  if (readers != fusion_.readers.end() && depth < kMostDepth) {
    for (const Primitive* join : readers->second) {
      if (join->kind != Primitive::Kind::kAssemble) continue;
      const auto part = std::ranges::find(join->inputs, &primitive,
                                          [](const ops::Term& term) { return &term.primitive(); });
      if (part == join->inputs.end()) continue;
      const Placed& whole = Choose(*join, order, depth + 1);
      if (ElementCount(primitive.shape) > 1 && !Same(whole.strides[order.back()], 1)) continue;
      const size_t input = part - join->inputs.begin();
      made_in_place_.insert({join, input});
      return Set(primitive, PartOf(*join, input));
    }
  }
  return Set(primitive, NewArray(primitive.dtype, primitive.shape, order));
}

Placed Layout::PartOf(const Primitive& join, size_t input) const {
  Placed part = placed_.at(&join);
  part.location.offset +=
      ops::OffsetOf(join.origins[input], part.strides) * ElementSize(join.dtype);
  return part;
}

void Layout::CheckInside(const Placed& placed, DType dtype, const Sizes& shape) const {
  if (ElementCount(shape.Examples()) == 0) return;
  const Program::Buffer& buffer = program_.buffers[placed.location.buffer];
  const ByteRange room = buffer.kind == Program::Buffer::Kind::kConstant
                             ? ReachOf(buffer.constant)
                             : ByteRange{0, buffer.bytes.example()};
  const ByteRange reach = ReachOf({dtype, shape.Examples(), placed.strides.Examples()});
  const int64_t offset = placed.location.offset.example();
  if (offset + reach.begin < room.begin || offset + reach.end > room.end)
    throw Error(ErrorCode::kInternal, "a kernel's array reaches outside its buffer");
}

}  // namespace einloom::model
