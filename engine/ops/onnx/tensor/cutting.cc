// Operators that cut blocks out of tensors, or join them.
#include <algorithm>

#include "engine/ops/onnx/tensor/tensor_operators.h"

namespace einloom::ops::tensor {
namespace {

using X = const Scalar&;

Term Joined(const TypedNode& node) {
  return Concat(node.inputs, AxisOf(node.Int("axis"), node[0].rank()));
}

Terms Split(const TypedNode& node) {
  const int axis = AxisOf(node.Int("axis"), node[0].rank());
  Terms parts;
  Size start;
  for (const TermType& part : node.results) {
    parts.push_back(Slice(node[0], axis, start, part.shape[axis]));
    start += part.shape[axis];
  }
  return parts;
}

Term Sliced(const TypedNode& node) {
  Term x = node[0];
  if (ElementCount(node.shape()) == 0) return Full(x.dtype(), node.shape(), 0);
  const Sizes starts = ListOf(node, "starts", 1);
  const std::vector<int64_t> steps = ListOf(node, "steps", 4);
  const Axes axes = AxesOf(ListOf(node, "axes", 3), x.rank());
  for (size_t i = 0; i < starts.size(); ++i) {
    const int axis = axes.empty() ? static_cast<int>(i) : axes[i];
    const Size size = x.size(axis);
    const Size count = node.shape()[axis];
    const Size start = starts[i] < 0 ? starts[i] + size : starts[i];
    // A step that is never taken may be so large that a stride would overflow.
    const int64_t step = steps.empty() || count == 1 ? 1 : steps[i];
    x = Slice(x, axis, std::clamp<Size>(start, 0, size - 1), count, step);
  }
  return x;
}

// The slices that a mode other than "constant" puts at `count` places from `first` on, which lie
// outside the axis.
Term Beyond(const Term& x, int axis, Size first, Size count, std::string_view mode) {
  const Size size = x.size(axis);
  const bool before = first < 0;
  if (mode == "edge" || size == 1) {
    Sizes shape = x.shape();
    shape[axis] = count;
    return Broadcast(Slice(x, axis, before ? Size(0) : size - 1, 1), shape);
  }
  const bool wraps = mode == "wrap";
  if (count < size) {
    return wraps ? Slice(x, axis, before ? size - count : Size(0), count)
                 : Slice(x, axis, before ? count : size - 2, count, -1);
  }
  const auto source = [](X place, X period, X length) {
    const Scalar phase = Mod(place, period);
    return Select(phase < length, phase, period - phase);
  };
  return Take(x, axis,
              Map(source, Positions(1, 0, count) + SizeTerm(first),
                  SizeTerm(wraps ? size : 2 * (size - 1)), SizeTerm(size)));
}

// Makes x fit `shape`, with its first element moved by `offsets`, which may be negative.
Term Placed(Term x, const Sizes& offsets, const Sizes& shape, std::string_view mode,
            const Term& fill) {
  Sizes before(shape.size());
  Sizes after(shape.size());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size first = std::max<Size>(offsets[axis], 0);
    const Size end = std::min(offsets[axis] + x.size(axis), shape[axis]);
    if (end <= first) return Broadcast(fill, shape);
    x = Slice(x, axis, first - offsets[axis], end - first);
    before[axis] = first;
    after[axis] = shape[axis] - end;
  }
  if (x.shape() == shape) return x;
  if (mode == "constant") return Pad(x, before, after, fill);
  for (int axis = 0; axis < x.rank(); ++axis) {
    Terms parts;
    if (before[axis] > 0) parts.push_back(Beyond(x, axis, -before[axis], before[axis], mode));
    parts.push_back(x);
    if (after[axis] > 0) parts.push_back(Beyond(x, axis, x.size(axis), after[axis], mode));
    if (parts.size() > 1) x = Concat(parts, axis);
  }
  return x;
}

Term Padded(const TypedNode& node) {
  const Term& x = node[0];
  const Sizes pads = ListOf(node, "pads", 1);
  const Axes axes = node.Has(3) ? AxesOf(node[3].Integers(), x.rank()) : AxesBetween(0, x.rank());
  Sizes offsets(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) offsets[axes[i]] = pads[i];
  const Term fill = node.Has(2)
                        ? Reshape(node[2], {})
                        : Full(x.dtype(), {}, node.HasAttribute("value") ? node.Float("value") : 0);
  return Placed(x, offsets, node.shape(), node.String("mode"), fill);
}

Term Centred(const TypedNode& node) {
  const Term& x = node[0];
  Sizes offsets(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    offsets[axis] = (node.shape()[axis] - x.size(axis)) / 2;
  }
  return Placed(x, offsets, node.shape(), "constant", Full(x.dtype(), {}, 0));
}

Term Triangle(const TypedNode& node) {
  const Term& x = node[0];
  const bool upper = Flag(node, "upper");
  return Map(
      [upper](X each, X row, X column, X k) {
        return Select(upper ? column - row >= k : column - row <= k, each, false);
      },
      x, Positions(2, 0, x.size(-2)), Positions(2, 1, x.size(-1)),
      node.Has(1) ? Reshape(node[1], {}) : IntegerConstant({}, {0}));
}

}  // namespace

void AddCutting(Definitions& all) {
  all["Concat"] = {Kind::kView, Single(Joined)};
  all["Split"] = {.kind = Kind::kView, .define = Split, .known = {1}};
  all["Slice"] = {.kind = Kind::kView, .define = Single(Sliced), .known = {1, 2, 3, 4}};
  all["Pad"] = {.kind = Kind::kView, .define = Single(Padded), .known = {1, 3}};
  all["CenterCropPad"] = {.kind = Kind::kView, .define = Single(Centred), .known = {1}};
  all["Trilu"] = {.define = Single(Triangle), .takes_halves = true};
}

}  // namespace einloom::ops::tensor
