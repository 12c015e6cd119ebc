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

Term View(const Term& x, const Sizes& shape, AxisMap axes, Sizes origin = {}) {
  if (ElementCount(shape) == 0) return Make({Kind::kView, x.dtype(), shape});
  origin.resize(x.rank());
  bool same = Same(shape, x.shape()) && Same(origin, Sizes(origin.size()));
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (shape[axis] == 1 || Same(axes[axis].step, 0) || x.shape()[axes[axis].axis] == 1)
      axes[axis] = {};
    same = same && (shape[axis] == 1 || axes[axis] == AxisStep{static_cast<int>(axis), 1});
  }
  if (same) return x;
  const bool is_fixed = shape.IsFixed() && origin.IsFixed() &&
                        std::ranges::all_of(axes, &Size::IsFixed, &AxisStep::step);
  if (x.IsConstant() && is_fixed) {
    Tensor view = x.tensor();
    view.data = static_cast<std::byte*>(view.data) +
                int64_t{OffsetOf(origin, view.strides) * ElementSize(view.dtype)};
    view.strides = StridesAlong(axes, view.strides);
    view.shape = shape;
    return Constant(std::move(view));
  }
  const Primitive& inner = x.primitive();
  if (inner.kind != Kind::kView) {
    Primitive view{.kind = Kind::kView,
                   .dtype = x.dtype(),
                   .shape = shape,
                   .inputs = {x},
                   .axes = std::move(axes),
                   .origins = {std::move(origin)}};
    return is_fixed ? Make(std::move(view)) : Record(std::move(view));
  }
  Sizes start = inner.origins[0];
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
std::optional<AxisMap> SplitAxes(const Sizes& from, const Sizes& to) {
  AxisMap axes(to.size());
  int source = static_cast<int>(from.size());
  Size left = 1;
  Size step;
  for (size_t axis = to.size(); axis-- > 0;) {
    if (to[axis] == 1) continue;
    for (; left == 1; step = 1) left = from[--source];
    const std::optional<Size> rest = Exactly(left, to[axis]);
    if (!rest) return std::nullopt;
    axes[axis] = {source, std::exchange(step, step * to[axis])};
    left = *rest;
  }
  return axes;
}

// Whether it has all of its input's elements, in the same order.
bool KeepsOrder(const Primitive& view) {
  if (view.kind != Kind::kView) return view.kind == Kind::kReshape;
  const Sizes& from = view.inputs[0].shape();
  return Same(ElementCount(from), ElementCount(view.shape)) &&
         SplitAxes(from, view.shape) == view.axes;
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

void ExpectWithin(const Term& x, int axis, Size start, Size last) {
  if (start < 0 || start >= x.size(axis) || last < 0 || last >= x.size(axis))
    Refuse("a view reaches outside axis {} of the shape {}", axis, FormatShape(x.shape()));
}

Term Assemble(DType dtype, const Sizes& shape, const Terms& parts,
              const std::vector<Sizes>& origins) {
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

Size AddSizes(Size a, Size b) {
  if (b < 0 || b.example() > INT64_MAX - a.example())
    Refuse("a size is negative or overflows 64 bits");
  return a + b;
}

// The step, if the indices are in range and evenly spaced.
std::optional<Size> StepOf(Sizes& indices, Size size) {
  const auto is_negative = [](const Size& index) { return index < 0; };
  if (!size.IsFixed() &&
      std::ranges::any_of(indices, is_negative) != std::ranges::all_of(indices, is_negative))
    return std::nullopt;
  for (Size& index : indices) {
    if (index < -size || index >= size) return std::nullopt;
    if (index < 0) index += size;
  }
  const Size step = indices.size() > 1 ? indices[1] - indices[0] : Size(1);
  for (size_t i = 1; i < indices.size(); ++i) {
    if (indices[i] - indices[i - 1] != step) return std::nullopt;
  }
  return step;
}

}  // namespace

Term Reshape(const Term& x, const Sizes& shape) {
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
  value::MemoryLayout::Ordered(x.shape().Examples(), order);  // Refuses what is not a permutation.
  Sizes shape;
  AxisMap axes;
  for (const int axis : order) {
    shape.push_back(x.size(axis));
    axes.push_back({axis, 1});
  }
  return View(x, shape, std::move(axes));
}

Term Broadcast(const Term& x, const Sizes& shape) {
  const int added = static_cast<int>(shape.size()) - x.rank();
  AxisMap axes(shape.size());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (added < 0 || (x.size(axis) != 1 && x.size(axis) != shape[added + axis]))
      Refuse("the shape {} doesn't broadcast to {}", FormatShape(x.shape()), FormatShape(shape));
    axes[added + axis] = {axis, 1};
  }
  return View(x, shape, std::move(axes));
}

Term Slice(const Term& x, int axis, Size start, Size count, int64_t step) {
  ExpectAxis(x, axis);
  if (count > 0) ExpectWithin(x, axis, start, start + (count - 1) * step);
  Sizes shape = x.shape();
  shape[axis] = count;
  AxisMap axes = SameAxes(x.rank());
  axes[axis].step = step;
  Sizes origin(x.rank());
  origin[axis] = start;
  return View(x, shape, std::move(axes), std::move(origin));
}

Term Pick(const Term& x, int axis, Size index) {
  const Term slice = Slice(x, axis, index, 1);
  Sizes shape = x.shape();
  shape.erase(shape.begin() + axis);
  return Reshape(slice, shape);
}

Term Windows(const Term& x, int axis, Size count, int64_t stride, int64_t taps, int64_t dilation) {
  ExpectAxis(x, axis);
  if (stride < 0 || dilation < 0) Refuse("a window's stride and dilation can't be negative");
  if (count > 0 && taps > 0) {
    ExpectWithin(x, axis, 0, (count - 1) * stride + Size(taps - 1) * dilation);
  }
  Sizes shape = x.shape();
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
  Sizes shape = parts[0].shape();
  std::vector<Sizes> origins;
  Size total;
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

Term Pad(const Term& x, const Sizes& before, const Sizes& after, const Term& fill) {
  if (std::ssize(before) != x.rank() || std::ssize(after) != x.rank())
    Refuse("padding needs two numbers for each of the {} axes", x.rank());
  const Term one = Reshape(fill, {});
  Terms parts = {x};
  std::vector<Sizes> origins = {before};
  // The block that is filled so far grows by two slabs along each axis, from the last.
  Sizes shape = x.shape();
  Sizes origin = before;
  for (int axis = x.rank(); axis-- > 0;) {
    const Size end = AddSizes(x.size(axis), before[axis]);
    for (const auto& [start, size] : {std::pair(Size(0), before[axis]), {end, after[axis]}}) {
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
  std::vector<Sizes> shapes = {Sizes(x.shape().begin() + lead, x.shape().end())};
  for (const Term& index : indices) {
    if (KindOf(index.dtype()) != DTypeKind::kInteger) Refuse("indices must be integers");
    shapes.push_back(index.shape());
  }
  const Sizes shape = BroadcastShapes(shapes);
  if (x.count() == 0 && ElementCount(shape) > 0)
    Refuse("every index is out of range for the shape {}", FormatShape(x.shape()));

  Sizes source(x.shape().begin(), x.shape().begin() + lead);
  source.insert(source.end(), shape.begin(), shape.end());
  AxisMap axes = SameAxes(x.rank());
  axes.insert(axes.begin() + lead, shape.size() - shapes[0].size(), AxisStep());
  Primitive gather{Kind::kGather, x.dtype(), shape, {View(x, source, std::move(axes))}};
  for (const Term& index : indices) gather.inputs.push_back(Broadcast(index, shape));
  return Make(std::move(gather));
}

Term Take(const Term& x, int axis, const Term& indices) {
  ExpectAxis(x, axis);
  Sizes shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  if (indices.IsKnown() && indices.count() > 0 && (indices.IsConstant() || indices.count() == 1)) {
    Sizes list = indices.Elements();
    if (const auto step = StepOf(list, x.size(axis)))
      return Reshape(Slice(x, axis, list[0], indices.count(), *step), shape);
  }
  // The axis goes first, and leaves room for those of the indices.
  Sizes source = x.shape();
  source.insert(source.erase(source.begin() + axis), indices.rank(), 1);
  source.insert(source.begin(), x.size(axis));
  AxisMap axes = SameAxes(x.rank());
  axes.insert(axes.erase(axes.begin() + axis), indices.rank(), AxisStep());
  axes.insert(axes.begin(), {axis, 1});
  Sizes spread = indices.shape();
  spread.resize(shape.size() - axis, 1);
  return Gather(View(x, source, std::move(axes)), {Reshape(indices, spread)});
}

}  // namespace einloom::ops
