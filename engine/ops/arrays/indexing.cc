#include "engine/ops/arrays/indexing.h"

#include <algorithm>
#include <memory>

#include "engine/ops/arrays/elementwise.h"
#include "engine/ops/arrays/variable.h"
#include "engine/ops/body/containers.h"

namespace einloom::ops::arrays {
namespace {

using X = const Operand&;

// A slice, or else an ellipsis.
class IndexObject final : public body::Whole {
 public:
  IndexObject(const body::Stage& stage, std::optional<Slice> slice)
      : slice(std::move(slice)), stage_(stage) {}

  std::string Describe() const override { return slice ? "a slice" : "an ellipsis"; }
  Num Number() const override { Refuse(); }
  Num Equals(const Object& /*other*/) const override { Refuse(); }
  body::Sequence Items() const override { Refuse(); }

  std::optional<Slice> slice;

 private:
  [[noreturn]] void Refuse() const { stage_.Fail("{} can only index an array", Describe()); }

  const body::Stage& stage_;
};

// What an index does to one axis, once None has added its own.
struct Part {
  Slice slice;
  Operand positions;  // If present, in place of the slice.

  bool IsAll() const { return !positions && !slice.start && !slice.stop && slice.step == 1; }
};

struct Index {
  Integers new_axes;
  std::vector<Part> parts;
  Integers picked;        // The axes that have positions.
  bool is_apart = false;  // Whether anything is written between two of those.

  bool HasArrays() const {
    return std::ranges::any_of(parts, [](const Part& part) { return part.positions.rank() > 0; });
  }
};

const IndexObject* IndexObjectOf(const Object& object) {
  return dynamic_cast<const IndexObject*>(body::WholeOf(object));
}

bool IsNone(const Object& object) { return std::holds_alternative<body::None>(object); }
bool IsEllipsis(const Object& object) {
  const IndexObject* index = IndexObjectOf(object);
  return index != nullptr && !index->slice;
}

Operand PositionsOf(Builder& b, const Object& object) {
  const Operand positions = OperandOf(b, object);
  if (positions.dtype == DType::kBool)
    b.stage.Fail("a mask would make the shape depend on elements; use np.where");
  if (positions.kind() != DTypeKind::kInteger && positions.shape != Shape{0})
    b.stage.Fail("an index needs integers, not {}", Describe(positions));
  return b.Cast(positions, DType::kInt64);
}

Index ReadIndex(Builder& b, X x, std::span<const Object> given) {
  const int64_t ellipses = std::ranges::count_if(given, IsEllipsis);
  const int64_t added = std::ranges::count_if(given, IsNone);
  const int64_t used = std::ssize(given) - ellipses - added;
  if (ellipses > 1) b.stage.Fail("an index can have only one ellipsis");
  if (used > x.rank()) b.stage.Fail("{} can't take {} indices", Describe(x), used);
  Index index;
  const Object* last_picked = nullptr;
  for (const Object& object : given) {
    const int64_t axis = std::ssize(index.parts);
    if (const IndexObject* special = IndexObjectOf(object)) {
      index.parts.resize(axis + (special->slice ? 1 : x.rank() - used),
                         {special->slice.value_or(Slice())});
    } else if (IsNone(object)) {
      index.new_axes.push_back(axis);
      index.parts.emplace_back();
    } else {
      index.is_apart |= last_picked != nullptr && last_picked + 1 != &object;
      last_picked = &object;
      index.picked.push_back(axis);
      index.parts.push_back({.positions = PositionsOf(b, object)});
    }
  }
  index.parts.resize(x.rank() + added);
  return index;
}

// Moves `count` axes from `from` on, so that they start at `to`.
Operand MoveAxes(Builder& b, X x, int64_t from, int64_t count, int64_t to) {
  Integers order = Between(0, x.rank());
  order.erase(order.begin() + from, order.begin() + from + count);
  const Integers moved = Between(from, from + count);
  order.insert(order.begin() + to, moved.begin(), moved.end());
  return b.Transpose(x, order);
}

// The positions broadcast together. Their axes stand where the picked ones stood, or else first.
Operand PickTogether(Builder& b, X x, const Index& index) {
  Integers order = index.picked;
  Operand together = 0;  // Only its shape matters.
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Operand& positions = index.parts[axis].positions;
    if (positions) together = Binary(b, "+", together, positions);
    if (!positions) order.push_back(axis);
  }
  Operands tuple;
  for (const int64_t axis : index.picked)
    tuple.push_back(b.Expand(index.parts[axis].positions, b.ShapeOf(together)));
  const Operand picked =
      b.Op("GatherND", {b.Transpose(x, order), b.Stack(tuple, DType::kInt64, together.rank())});
  return MoveAxes(b, picked, 0, together.rank(), index.is_apart ? 0 : index.picked[0]);
}

Operand Select(Builder& b, X array, const Index& index) {
  Operand x = b.Unsqueeze(array, index.new_axes);
  for (int64_t axis = 0; axis < x.rank(); ++axis) x = Cut(b, x, axis, index.parts[axis].slice);
  const int64_t arrays = std::ranges::count_if(
      index.parts, [](const Part& part) { return part.positions.rank() > 0; });
  if (arrays > 1 || (arrays == 1 && index.is_apart)) return PickTogether(b, x, index);
  for (size_t i = index.picked.size(); i-- > 0;) {
    const int64_t axis = index.picked[i];
    x = b.Op("Gather", {x, index.parts[axis].positions}, {{"axis", axis}});
  }
  return x;
}

// A slice of one element, in place of an integer.
Slice SliceAt(Builder& b, X x, int64_t axis, X position) {
  const Operand size = b.SizeOf(x, axis);
  const std::optional<int64_t> known = position.integer();
  if (!position.weak) b.stage.Fail("what is assigned to can't be indexed by arrays; use np.where");
  if (known && x.shape[axis] != kOpen && (*known < -x.shape[axis] || *known >= x.shape[axis]))
    b.stage.Fail("index {} is out of range for an axis of size {}", *known, x.shape[axis]);
  Operand start = position;
  if (!known || *known < 0) {
    const Operand wraps = b.Cast(Compare(b, "<", position, 0), DType::kInt64);
    start = Binary(b, "+", position, Binary(b, "*", wraps, size));
  }
  return {start, Binary(b, "+", start, 1)};
}

// `x` with `part` in place of a slice of it.
Operand Replace(Builder& b, X x, int64_t axis, const Slice& slice, X part) {
  if (slice.step != 1) {
    Integers others = Between(0, x.rank());
    std::erase(others, axis);
    const Operand positions = b.Unsqueeze(Cut(b, b.Positions(b.SizeOf(x, axis)), 0, slice), others);
    return b.Op("ScatterElements", {x, b.Expand(positions, b.ShapeOf(part)), part},
                {{"axis", axis}});
  }
  Operands pieces = {part};
  Operand end = b.SizeOf(part, axis);
  if (slice.start) {
    pieces.insert(pieces.begin(), Cut(b, x, axis, {.stop = slice.start}));
    end = Binary(b, "+", b.SizeOf(pieces[0], axis), end);
  }
  if (slice.stop) pieces.push_back(Cut(b, x, axis, {.start = end}));
  return pieces.size() == 1 ? part : b.Op("Concat", pieces, {{"axis", axis}});
}

// `x[mask] = number`
Operand WithMasked(Builder& b, X x, X mask, X item) {
  if (item.rank() > 0 || mask.rank() > x.rank())
    b.stage.Fail("through a mask of its first axes, an array can only be given one number");
  Operands leading = b.ShapeOf(x);
  leading.resize(mask.rank());
  return Where(b, b.Unsqueeze(BroadcastTo(b, mask, leading), Between(mask.rank(), x.rank())), item,
               x);
}

}  // namespace

Object SliceObject(Builder& b, std::span<const Object> bounds) {
  Slice slice;
  if (!IsNone(bounds[0])) slice.start = IntegerOf(b, bounds[0]);
  if (!IsNone(bounds[1])) slice.stop = IntegerOf(b, bounds[1]);
  if (!IsNone(bounds[2])) slice.step = body::AsKnownInteger(b.stage, bounds[2], "a slice's step");
  if (slice.step == 0) b.stage.Fail("the step of a slice can't be 0");
  return std::make_shared<const IndexObject>(b.stage, slice);
}

Object EllipsisObject(Builder& b) {
  return std::make_shared<const IndexObject>(b.stage, std::nullopt);
}

Operand Flip(Builder& b, X x, const Integers& axes) {
  if (axes.empty()) return x;
  const Operand back = b.List(Integers(axes.size(), -1));
  return b.Op("Slice", {x, back, b.List(Integers(axes.size(), -INT64_MAX)), b.List(axes), back});
}

Operand Cut(Builder& b, X x, int64_t axis, const Slice& slice) {
  Operand source = x;
  Slice forward = slice;
  // Going back, ONNX's Slice clamps otherwise than Python's.
  if (slice.step < 0) {
    source = Flip(b, x, {axis});
    if (slice.start) forward.start = Binary(b, "-", -1, slice.start);
    if (slice.stop) forward.stop = Binary(b, "-", -1, slice.stop);
    forward.step = -std::max(slice.step, -INT64_MAX);
  }
  if (Part{forward}.IsAll()) return source;
  return b.Op("Slice", {source, b.Stack({forward.start ? forward.start : 0}),
                        b.Stack({forward.stop ? forward.stop : INT64_MAX}), b.List({axis}),
                        b.List({forward.step})});
}

Operand BroadcastTo(Builder& b, X item, const Operands& target) {
  const int64_t added = std::ssize(target) - item.rank();
  bool fits = added >= 0;
  for (int64_t axis = 0; fits && axis < item.rank(); ++axis) {
    const int64_t size = item.shape[axis];
    fits = size == 1 || size == kOpen || target[added + axis].integer().value_or(size) == size;
  }
  if (!fits) b.stage.Fail("{} doesn't broadcast to the shape that it needs", Describe(item));
  Operand wide = b.Expand(item, target);
  // An open size may turn out larger than the target's, and then this fails.
  return std::ranges::count(item.shape, kOpen) > 0 ? b.Reshape(wide, target) : wide;
}

Object GetItem(Builder& b, const Object& array, std::span<const Object> indices) {
  const Operand x = b.WireOf(OperandOf(b, array));
  const Index index = ReadIndex(b, x, indices);
  const Operand item = Select(b, x, index);
  return index.HasArrays() || item.rank() == 0 ? NewObject(b, item) : ViewObject(b, item, array);
}

Operand WithItem(Builder& b, X x, std::span<const Object> indices, X item) {
  Operand part = b.Array(item, x.dtype);
  const Variable* only = indices.size() == 1 ? VariableOf(indices[0]) : nullptr;
  if (only != nullptr && only->Read().dtype == DType::kBool)
    return WithMasked(b, x, only->Read(), part);
  Index index = ReadIndex(b, x, indices);
  // Each is a slice of the one before it, along one more axis.
  Operands nested = {b.Unsqueeze(x, index.new_axes)};
  Operands target;
  for (size_t i = 0; i < index.parts.size(); ++i) {
    const auto axis = static_cast<int64_t>(i);
    auto& [slice, position] = index.parts[i];
    if (position) slice = SliceAt(b, nested.back(), axis, position);
    nested.push_back(Cut(b, nested.back(), axis, slice));
    if (!position) target.push_back(b.SizeOf(nested.back(), axis));
  }
  const int64_t extra = part.rank() - std::ssize(target);
  if (extra > 0) part = b.Op("Squeeze", {part, b.List(Between(0, extra))});
  part = b.Unsqueeze(BroadcastTo(b, part, target), index.picked);
  // This fails if an integer lies outside an open size.
  if (!index.picked.empty()) part = b.Reshape(part, b.ShapeOf(nested.back()));
  for (int64_t axis = std::ssize(index.parts); axis-- > 0;)
    part = Replace(b, nested[axis], axis, index.parts[axis].slice, part);
  return index.new_axes.empty() ? part : b.Op("Squeeze", {part, b.List(index.new_axes)});
}

}  // namespace einloom::ops::arrays
