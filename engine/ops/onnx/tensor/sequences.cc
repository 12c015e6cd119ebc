// Operators on sequences. A sequence is a list of Terms, so only joining its items costs anything
// when the model runs. The rules can't tell a sequence from a tensor, which is checked here.
#include <algorithm>
#include <utility>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/ops/onnx/tensor/tensor_operators.h"
#include "engine/ops/primitive.h"

namespace einloom::ops::tensor {
namespace {

// No budget counts the items' own records, of some hundred bytes each.
constexpr int64_t kMostParts = 1 << 16;

const Terms& ItemsOf(const TypedNode& node) {
  if (!node[0].IsSequence()) Refuse("input 0 is a tensor, not a sequence");
  return node[0].primitive().inputs;
}

const Term& TensorAt(const TypedNode& node, size_t input) {
  if (node[input].IsSequence()) Refuse("input {} is a sequence, not a tensor", input);
  return node[input];
}

// From 0 up to and including `last`, which is also the default.
int64_t PositionOf(const TypedNode& node, size_t input, int64_t last) {
  const int64_t count = std::ssize(ItemsOf(node));
  const int64_t position = node.Has(input) ? int64_t{TensorAt(node, input).Elements()[0]} : last;
  if (position < -count || position > last || last < 0)
    Refuse("a sequence of {} items has no position {}", count, position);
  return position < 0 ? position + count : position;
}

Term Construct(const TypedNode& node) { return Sequence(node.results[0].dtype, node.inputs); }

Term Insert(const TypedNode& node) {
  Terms items = ItemsOf(node);
  items.insert(items.begin() + PositionOf(node, 2, std::ssize(items)), TensorAt(node, 1));
  return Sequence(node[0].dtype(), std::move(items));
}

Term Erase(const TypedNode& node) {
  Terms items = ItemsOf(node);
  items.erase(items.begin() + PositionOf(node, 1, std::ssize(items) - 1));
  return Sequence(node[0].dtype(), std::move(items));
}

Term At(const TypedNode& node) {
  const Terms& items = ItemsOf(node);
  return items[PositionOf(node, 1, std::ssize(items) - 1)];
}

Term Length(const TypedNode& node) { return SizeTerm(ItemsOf(node).size()); }

void CheckParts(int64_t count) {
  if (count <= kMostParts) return;
  throw Error(ErrorCode::kResourceExhausted,
              fmt::format("it would make {} parts, and the most is {}", count, kMostParts));
}

Sizes SizesOfParts(const TypedNode& node, Size length) {
  if (node.Has(1) && TensorAt(node, 1).rank() == 1) {
    CheckParts(node[1].count());
    Sizes sizes = node[1].Elements();
    Size left = length;
    const auto fits = [&](Size size) { return size >= 0 && (left -= size) >= 0; };
    if (!std::ranges::all_of(sizes, fits) || left != 0)
      Refuse("split must have sizes that add up to {}", length);
    return sizes;
  }
  const Size size = node.Has(1) ? node[1].Elements()[0] : Size(1);
  if (size <= 0) Refuse("split must be positive, but is {}", size);
  const int64_t whole_parts = length / size;
  CheckParts(whole_parts);
  Sizes sizes(whole_parts, size);
  if (length % size != 0) sizes.push_back(length % size);
  return sizes;
}

Term Split(const TypedNode& node) {
  const Term& x = TensorAt(node, 0);
  const int axis = AxisOf(node.Int("axis"), x.rank());
  const bool keeps_axis = node.Has(1) || Flag(node, "keepdims");
  Terms parts;
  Size start = 0;
  for (const Size& size : SizesOfParts(node, x.size(axis))) {
    Poll();
    parts.push_back(keeps_axis ? Slice(x, axis, start, size) : Pick(x, axis, start));
    start += size;
  }
  return Sequence(x.dtype(), std::move(parts));
}

Term Join(const TypedNode& node) {
  Terms parts = ItemsOf(node);
  if (parts.empty()) Refuse("the sequence is empty, so the result has no shape");
  const Sizes first = parts[0].shape();
  const bool stacks = Flag(node, "new_axis");
  const int axis = AxisOf(node.Int("axis"), parts[0].rank() + (stacks ? 1 : 0));
  for (Term& part : parts) {
    Poll();
    Sizes shape = part.shape();
    if (!stacks && shape.size() == first.size()) shape[axis] = first[axis];
    if (shape != first) {
      Refuse("items of the shapes {} and {} can't be joined", FormatShape(first),
             FormatShape(part.shape()));
    }
    if (!stacks) continue;
    shape.insert(shape.begin() + axis, 1);
    part = Reshape(part, shape);
  }
  return Concat(parts, axis);
}

}  // namespace

void AddSequences(Definitions& all) {
  all["SequenceEmpty"] = all["SequenceConstruct"] = {Kind::kSequence, Single(Construct)};
  all["SequenceInsert"] = {Kind::kSequence, Single(Insert), {2}};
  all["SequenceErase"] = {Kind::kSequence, Single(Erase), {1}};
  all["SequenceAt"] = {Kind::kSequence, Single(At), {1}};
  all["SequenceLength"] = {Kind::kSequence, Single(Length)};
  all["SplitToSequence"] = {Kind::kSequence, Single(Split), {1}};
  all["ConcatFromSequence"] = {Kind::kSequence, Single(Join)};
}

}  // namespace einloom::ops::tensor
