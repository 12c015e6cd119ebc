// The primitives that only move elements.

#include "base/refuse.h"
#include "engine/ops/primitive.h"

namespace einloom::ops {
namespace {

using Kind = Primitive::Kind;

AxisMap SameAxes(int rank) {
  AxisMap axes;
  for (int axis = 0; axis < rank; ++axis) axes.push_back({axis, 1});
  return axes;
}

void ExpectAxis(const Term& x, int axis) {
  if (axis < 0 || axis >= x.rank())
    Refuse("the shape {} has no axis {}", FormatShape(x.shape()), axis);
}

Term View(const Term& x, const Shape& shape, AxisMap axes, Shape origin = {}) {
  if (ElementCount(shape) == 0) return Make({Kind::kView, x.dtype(), shape});
  origin.resize(x.rank());
  bool same = shape == x.shape();
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (shape[axis] == 1 || axes[axis].step == 0 || x.shape()[axes[axis].axis] == 1)
      axes[axis] = {};
    same = same && (shape[axis] == 1 || axes[axis] == AxisStep{static_cast<int>(axis), 1});
  }
  if (same) return x;
  if (x.IsConstant()) {
    Tensor view = x.tensor();
    view.data = static_cast<std::byte*>(view.data) +
                OffsetOf(origin, view.strides) * ElementSize(view.dtype);
    view.strides = StridesAlong(axes, view.strides);
    view.shape = shape;
    return Constant(std::move(view));
  }
  const Primitive& inner = x.primitive();
  if (inner.kind != Kind::kView) {
    return Record({.kind = Kind::kView,
                   .dtype = x.dtype(),
                   .shape = shape,
                   .inputs = {x},
                   .axes = std::move(axes),
                   .origins = {std::move(origin)}});
  }
  Shape start = inner.origins[0];
  for (size_t axis = 0; axis < origin.size(); ++axis) {
    const AxisStep& to = inner.axes[axis];
    if (to.axis >= 0) start[to.axis] += origin[axis] * to.step;
  }
  for (AxisStep& to : axes) {
    if (to.axis >= 0) to = {inner.axes[to.axis].axis, inner.axes[to.axis].step * to.step};
  }
  return View(inner.inputs[0], shape, std::move(axes), std::move(start));
}

// If each new axis lies within one old one.
std::optional<AxisMap> SplitAxes(const Shape& from, const Shape& to) {
  AxisMap axes(to.size());
  int source = static_cast<int>(from.size());
  int64_t left = 1;
  for (size_t axis = to.size(); axis-- > 0;) {
    if (to[axis] == 1) continue;
    while (left == 1) left = from[--source];
    if (left % to[axis] != 0) return std::nullopt;
    axes[axis] = {source, from[source] / left};
    left /= to[axis];
  }
  return axes;
}

// Whether it has all of its input's elements, in the same order.
bool KeepsOrder(const Primitive& view) {
  if (view.kind != Kind::kView) return view.kind == Kind::kReshape;
  const Shape& from = view.inputs[0].shape();
  return ElementCount(from) == ElementCount(view.shape) && SplitAxes(from, view.shape) == view.axes;
}

// Views of views merge, but not across a reshape that joins axes. The passes recurse through such a
// chain, so a copy cuts a long one.
Term WithShortChain(const Term& x) {
  constexpr int kMostViews = 32;
  const Primitive* link = &x.primitive();
  for (int views = 0; views < kMostViews; ++views) {
    if (!link->IsView()) return x;
    link = &link->inputs[0].primitive();
  }
  return Map([](const Scalar& element) { return element; }, x);
}

void ExpectWithin(const Term& x, int axis, int64_t start, double reach) {
  const double last = static_cast<double>(start) + reach;
  if (start < 0 || start >= x.size(axis) || last < 0 || last >= static_cast<double>(x.size(axis)))
    Refuse("a view reaches outside axis {} of the shape {}", axis, FormatShape(x.shape()));
}

Term Assemble(DType dtype, const Shape& shape, const Terms& parts,
              const std::vector<Shape>& origins) {
  Primitive whole{Kind::kAssemble, dtype, shape};
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].count() == 0) continue;
    if (parts[i].dtype() != dtype)
      Refuse("{} can't be joined to {}", DTypeName(parts[i].dtype()), DTypeName(dtype));
    whole.inputs.push_back(parts[i]);
    whole.origins.push_back(origins[i]);
  }
  return whole.inputs.size() == 1 ? whole.inputs[0] : Make(std::move(whole));
}

int64_t AddSizes(int64_t a, int64_t b) {
  if (b < 0 || b > INT64_MAX - a) Refuse("a size is negative or overflows 64 bits");
  return a + b;
}

// The step, if the indices are in range and evenly spaced.
std::optional<int64_t> StepOf(std::vector<int64_t>& indices, int64_t size) {
  for (int64_t& index : indices) {
    if (index < -size || index >= size) return std::nullopt;
    if (index < 0) index += size;
  }
  const int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  for (size_t i = 1; i < indices.size(); ++i) {
    if (indices[i] - indices[i - 1] != step) return std::nullopt;
  }
  return step;
}

}  // namespace

Term Reshape(const Term& x, const Shape& shape) {
  if (ElementCount(shape) != x.count())
    Refuse("the shape {} can't become {}", FormatShape(x.shape()), FormatShape(shape));
  if (x.count() == 0) return Make({Kind::kReshape, x.dtype(), shape});
  if (KeepsOrder(x.primitive())) return Reshape(x.primitive().inputs[0], shape);
  if (auto axes = SplitAxes(x.shape(), shape)) return View(x, shape, *std::move(axes));
  if (x.IsConstant()) {
    Tensor view = x.tensor();
    if (auto strides = ReshapeStrides(view.shape, view.strides, shape)) {
      view.shape = shape;
      view.strides = *std::move(strides);
      return Constant(std::move(view));
    }
  }
  return Make({Kind::kReshape, x.dtype(), shape, {WithShortChain(x)}});
}

Term Permute(const Term& x, const Axes& order) {
  value::MemoryLayout::Ordered(x.shape(), order);  // Refuses what is not a permutation.
  Shape shape;
  AxisMap axes;
  for (const int axis : order) {
    shape.push_back(x.size(axis));
    axes.push_back({axis, 1});
  }
  return View(x, shape, std::move(axes));
}

Term Broadcast(const Term& x, const Shape& shape) {
  const int added = static_cast<int>(shape.size()) - x.rank();
  AxisMap axes(shape.size());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (added < 0 || (x.size(axis) != 1 && x.size(axis) != shape[added + axis]))
      Refuse("the shape {} doesn't broadcast to {}", FormatShape(x.shape()), FormatShape(shape));
    axes[added + axis] = {axis, 1};
  }
  return View(x, shape, std::move(axes));
}

Term Slice(const Term& x, int axis, int64_t start, int64_t count, int64_t step) {
  ExpectAxis(x, axis);
  if (count > 0)
    ExpectWithin(x, axis, start, static_cast<double>(count - 1) * static_cast<double>(step));
  Shape shape = x.shape();
  shape[axis] = count;
  AxisMap axes = SameAxes(x.rank());
  axes[axis].step = step;
  Shape origin(x.rank());
  origin[axis] = start;
  return View(x, shape, std::move(axes), std::move(origin));
}

Term Pick(const Term& x, int axis, int64_t index) {
  const Term slice = Slice(x, axis, index, 1);
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  return Reshape(slice, shape);
}

Term Windows(const Term& x, int axis, int64_t count, int64_t stride, int64_t taps,
             int64_t dilation) {
  ExpectAxis(x, axis);
  if (stride < 0 || dilation < 0) Refuse("a window's stride and dilation can't be negative");
  if (count > 0 && taps > 0) {
    ExpectWithin(x, axis, 0,
                 static_cast<double>(count - 1) * static_cast<double>(stride) +
                     static_cast<double>(taps - 1) * static_cast<double>(dilation));
  }
  Shape shape = x.shape();
  shape[axis] = count;
  shape.push_back(taps);
  AxisMap axes = SameAxes(x.rank());
  axes[axis].step = stride;
  axes.push_back({axis, dilation});
  return View(x, shape, std::move(axes));
}

Term Concat(const Terms& parts, int axis) {
  if (parts.empty()) Refuse("there is nothing to join");
  ExpectAxis(parts[0], axis);
  Shape shape = parts[0].shape();
  std::vector<Shape> origins;
  int64_t total = 0;
  for (const Term& part : parts) {
    ExpectAxis(part, axis);
    shape[axis] = part.size(axis);
    if (part.shape() != shape) {
      Refuse("the shapes {} and {} can't be joined along axis {}", FormatShape(parts[0].shape()),
             FormatShape(part.shape()), axis);
    }
    origins.emplace_back(shape.size())[axis] = total;
    total = AddSizes(total, part.size(axis));
  }
  shape[axis] = total;
  return Assemble(parts[0].dtype(), shape, parts, origins);
}

Term Pad(const Term& x, const Shape& before, const Shape& after, const Term& fill) {
  if (std::ssize(before) != x.rank() || std::ssize(after) != x.rank())
    Refuse("padding needs two numbers for each of the {} axes", x.rank());
  const Term one = Reshape(fill, {});
  Terms parts = {x};
  std::vector<Shape> origins = {before};
  // The block that is filled so far grows by two slabs along each axis, from the last.
  Shape shape = x.shape();
  Shape origin = before;
  for (int axis = x.rank(); axis-- > 0;) {
    const int64_t end = AddSizes(x.size(axis), before[axis]);
    for (const auto& [start, size] : {std::pair(int64_t{0}, before[axis]), {end, after[axis]}}) {
      shape[axis] = size;
      origin[axis] = start;
      parts.push_back(Broadcast(one, shape));
      origins.push_back(origin);
    }
    shape[axis] = AddSizes(end, after[axis]);
    origin[axis] = 0;
  }
  return Assemble(x.dtype(), shape, parts, origins);
}

Term Gather(const Term& x, const Terms& indices) {
  const int lead = static_cast<int>(indices.size());
  if (lead > x.rank()) Refuse("the shape {} can't take {} indices", FormatShape(x.shape()), lead);
  if (lead == 0) return x;
  std::vector<Shape> shapes = {Shape(x.shape().begin() + lead, x.shape().end())};
  for (const Term& index : indices) {
    if (KindOf(index.dtype()) != DTypeKind::kInteger) Refuse("indices must be integers");
    shapes.push_back(index.shape());
  }
  const Shape shape = BroadcastShapes(shapes);
  if (x.count() == 0 && ElementCount(shape) > 0)
    Refuse("every index is out of range for the shape {}", FormatShape(x.shape()));

  Shape source(x.shape().begin(), x.shape().begin() + lead);
  source.insert(source.end(), shape.begin(), shape.end());
  AxisMap axes = SameAxes(x.rank());
  axes.insert(axes.begin() + lead, shape.size() - shapes[0].size(), AxisStep());
  Primitive gather{Kind::kGather, x.dtype(), shape, {View(x, source, std::move(axes))}};
  for (const Term& index : indices) gather.inputs.push_back(Broadcast(index, shape));
  return Make(std::move(gather));
}

Term Take(const Term& x, int axis, const Term& indices) {
  ExpectAxis(x, axis);
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  if (indices.IsConstant() && indices.count() > 0) {
    std::vector<int64_t> list = indices.Integers();
    if (const auto step = StepOf(list, x.size(axis)))
      return Reshape(Slice(x, axis, list[0], indices.count(), *step), shape);
  }
  // The axis goes first, and leaves room for those of the indices.
  Shape source = x.shape();
  source.insert(source.erase(source.begin() + axis), indices.rank(), 1);
  source.insert(source.begin(), x.size(axis));
  AxisMap axes = SameAxes(x.rank());
  axes.insert(axes.erase(axes.begin() + axis), indices.rank(), AxisStep());
  axes.insert(axes.begin(), {axis, 1});
  Shape spread = indices.shape();
  spread.resize(shape.size() - axis, 1);
  return Gather(View(x, source, std::move(axes)), {Reshape(indices, spread)});
}

}  // namespace einloom::ops
