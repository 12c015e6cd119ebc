// NumPy's functions that only move elements.
#include <algorithm>

#include "engine/ops/arrays/elementwise.h"
#include "engine/ops/arrays/functions.h"
#include "engine/ops/arrays/indexing.h"
#include "engine/ops/arrays/variable.h"

namespace einloom::ops::arrays {
namespace {

using X = const Operand&;
using A = const Arguments&;

Operand Flat(Builder& b, X x) { return b.Reshape(x, {-1}); }

// The first argument and its axis. With None for that, the array is flattened.
std::pair<Operand, int64_t> Along(Builder& b, A a, size_t axis) {
  const Operand x = a.Array(0);
  return a.Has(axis) ? std::pair(x, a.Axis(axis, x.rank())) : std::pair(Flat(b, x), int64_t{0});
}

Operand Reshaped(Builder& b, A a) {
  const Variable* sizes = VariableOf(a.At(1));
  if (sizes == nullptr || sizes->Read().rank() == 0) return b.Reshape(a.Array(0), a.Sizes(1));
  return b.Op("Reshape", {a.Array(0), b.Cast(a[1], DType::kInt64)}, {{"allowzero", int64_t{1}}});
}

Operand Transposed(Builder& b, A a) {
  const Operand x = a.Array(0);
  Integers order = a.Axes(1, x.rank());
  if (!a.Has(1)) std::ranges::reverse(order);
  if (std::ssize(order) != x.rank()) b.stage.Fail("a transposition must list each axis once");
  return b.Transpose(x, order);
}

Operand Swapped(Builder& b, A a) {
  const Operand x = a.Array(0);
  Integers order = Between(0, x.rank());
  std::swap(order[a.Axis(1, x.rank())], order[a.Axis(2, x.rank())]);
  return b.Transpose(x, order);
}

Operand Moved(Builder& b, A a) {
  const Operand x = a.Array(0);
  const Integers from = a.Axes(1, x.rank());
  const Integers to = a.Axes(2, x.rank());
  if (from.size() != to.size()) b.stage.Fail("each axis that moves needs one destination");
  Integers order(x.rank(), -1);
  for (size_t i = 0; i < from.size(); ++i) order[to[i]] = from[i];
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(from, axis) == 0) *std::ranges::find(order, -1) = axis;
  }
  return b.Transpose(x, order);
}

Operand Squeezed(Builder& b, A a) {
  Operand x = a.Array(0);
  Integers axes = a.Axes(1, x.rank());
  if (!a.Has(1)) {
    std::erase_if(axes, [&](int64_t axis) {
      return b.Settle(Compare(b, "==", b.SizeOf(x, axis), 1)).integer() == 0;
    });
  }
  return axes.empty() ? x : b.Op("Squeeze", {x, b.List(axes)});
}

Operand Joined(Builder& b, A a) {
  Operands parts = a.Arrays(0);
  if (!a.Has(1)) std::ranges::transform(parts, parts.begin(), [&](X x) { return Flat(b, x); });
  return b.Promoted("Concat", parts, {{"axis", a.Has(1) ? a.Axis(1, parts[0].rank()) : 0}});
}

Operand Stacked(Builder& b, A a) {
  const Operands parts = a.Arrays(0);
  return b.Stack(parts, CommonType(parts), a.Axis(1, parts[0].rank() + 1));
}

Operand Tiled(Builder& b, A a) {
  Operand x = a.Array(0);
  Operands counts = a.Sizes(1);
  if (std::ssize(counts) < x.rank()) counts.insert(counts.begin(), x.rank() - counts.size(), 1);
  if (counts.empty()) return x;
  return b.Op("Tile", {b.Unsqueeze(x, Between(0, std::ssize(counts) - x.rank())), b.Stack(counts)});
}

Operand Repeated(Builder& b, A a) {
  const auto [x, axis] = Along(b, a, 2);
  Operands shape = b.ShapeOf(x);
  Operands spread = shape;
  spread.insert(spread.begin() + axis + 1, a.Size(1));
  shape[axis] = Binary(b, "*", shape[axis], a.Size(1));
  return b.Reshape(b.Expand(b.Unsqueeze(x, {axis + 1}), spread), shape);
}

Operand Rolled(Builder& b, A a) {
  const auto [x, axis] = Along(b, a, 2);
  const Operand size = b.SizeOf(x, axis);
  const Operand cut = Binary(b, "-", size, Binary(b, "%", a.Size(1), Maximum(b, size, 1)));
  const Operand rolled =
      b.Op("Concat", {Cut(b, x, axis, {.start = cut}), Cut(b, x, axis, {.stop = cut})},
           {{"axis", axis}});
  return a.Has(2) ? rolled : b.Reshape(rolled, b.ShapeOf(a.Array(0)));
}

// Of x, pad_width, mode and constant_values. The widths broadcast to a pair for each axis.
Operand Padded(Builder& b, A a) {
  Operand x = a.Array(0);
  const std::string& mode = a.String(2);
  if (mode != "constant" && mode != "edge" && mode != "reflect")
    b.stage.Fail("np.pad takes the modes constant, edge and reflect, and not {:?}", mode);
  std::vector<Object> pairs = ItemsOrSelf(b, a.At(1));
  if (pairs.empty() || !std::holds_alternative<body::List*>(pairs[0])) pairs = {a.At(1)};
  if (pairs.size() != 1 && std::ssize(pairs) != x.rank())
    b.stage.Fail("np.pad needs one pair of widths, or one for each axis");
  Operands widths(2 * x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Operands pair = Arguments(b, pairs).Sizes(axis % std::ssize(pairs));
    const auto is_negative = [](X width) { return width.integer().value_or(0) < 0; };
    if (pair.empty() || pair.size() > 2 || std::ranges::any_of(pair, is_negative))
      b.stage.Fail("np.pad needs one or two widths for an axis, and none can be negative");
    widths[axis] = pair.front();
    widths[x.rank() + axis] = pair.back();
  }
  if (x.rank() == 0) return x;
  return b.Op("Pad", {x, b.Stack(widths), b.Cast(a[3], x.dtype)}, {{"mode", mode}});
}

Operand Positions(Builder& b, X given) {
  if (given.kind() != DTypeKind::kInteger)
    b.stage.Fail("indices must be integers, not {}", Describe(given));
  return b.Cast(given, DType::kInt64);
}

Operand Taken(Builder& b, A a) {
  const auto [x, axis] = Along(b, a, 2);
  return b.Op("Gather", {x, Positions(b, a[1])}, {{"axis", axis}});
}

// Along the other axes, the array and the indices broadcast together.
Operand TakenAlong(Builder& b, A a) {
  const auto [x, axis] = Along(b, a, 2);
  const Operand positions = Positions(b, a.Array(1));
  if (positions.rank() != x.rank()) b.stage.Fail("the indices need as many axes as the array");
  const auto spread = [&b, along = axis](X one, X other) {
    Operands shape = b.ShapeOf(other);
    shape[along] = 1;
    return b.Expand(one, shape);
  };
  return b.Op("GatherElements", {spread(x, positions), spread(positions, x)}, {{"axis", axis}});
}

}  // namespace

Operands Split(Builder& b, A a) {
  const Operand x = a.Array(0);
  const int64_t axis = a.Axis(2, x.rank());
  Operands parts;
  if (std::holds_alternative<body::List*>(a.At(1))) {
    Operand start;
    for (X stop : a.Sizes(1)) parts.push_back(Cut(b, x, axis, {std::exchange(start, stop), stop}));
    parts.push_back(Cut(b, x, axis, {start}));
    return parts;
  }
  const int64_t count = a.Int(1);
  if (count < 1) b.stage.Fail("an array can't be split into {} parts", count);
  b.stage.Spend(count);
  // Given the sizes, Split refuses an axis that they don't add up to.
  const Operands sizes(count, Binary(b, "//", b.SizeOf(x, axis), count));
  const std::vector<Wire> wires =
      b.Add({"Split", {x, b.Stack(sizes)}, {{"axis", axis}}, kOpset, sizes.size()});
  return {wires.begin(), wires.end()};
}

void AddShapes(Functions& all) {
  all["reshape"] = {Reshaped, true};
  all["ravel"] = {[](Builder& b, A a) { return Flat(b, a.Array(0)); }, true};
  all["flatten"] = {all["ravel"].make};
  all["transpose"] = {Transposed, true};
  all["swapaxes"] = {Swapped, true};
  all["moveaxis"] = {Moved, true};
  all["expand_dims"] = {[](Builder& b, A a) { return b.Unsqueeze(a.Array(0), a.Ints(1)); }, true};
  all["squeeze"] = {Squeezed, true};
  all["broadcast_to"] = {[](Builder& b, A a) { return BroadcastTo(b, a[0], a.Sizes(1)); }, true};
  all["flip"] = {[](Builder& b, A a) { return Flip(b, a.Array(0), a.Axes(1, a[0].rank())); }, true};
  all["concatenate"] = {Joined};
  all["stack"] = {Stacked};
  all["tile"] = {Tiled};
  all["repeat"] = {Repeated};
  all["roll"] = {Rolled};
  all["pad"] = {Padded};
  all["take"] = {Taken};
  all["take_along_axis"] = {TakenAlong};
}

}  // namespace einloom::ops::arrays
