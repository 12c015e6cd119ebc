#include "engine/ops/arrays/builder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "engine/graph/graph.h"
#include "engine/ops/body/arithmetic.h"

namespace einloom::ops::arrays {
namespace {

// A node takes about as long as this many statements.
constexpr int64_t kStepsForNode = 10;

bool IsKnown(const Operand& operand) { return operand.number.has_value(); }

value::Scalar ScalarOf(const Operand& known) {
  return value::Scalar(known.number.value_or(Num()).number);
}

}  // namespace

std::optional<int64_t> Operand::integer() const {
  if (!number || kind() > DTypeKind::kInteger) return std::nullopt;
  return number->integer();
}

std::string Describe(const Operand& operand) {
  if (operand.weak) return fmt::format("a number of type {}", DTypeName(operand.dtype));
  std::vector<std::string> sizes;
  for (const int64_t size : operand.shape)
    sizes.push_back(size == kOpen ? "?" : std::to_string(size));
  return fmt::format("an array of {} [{}]", DTypeName(operand.dtype), fmt::join(sizes, ", "));
}

DType CommonType(const Operands& operands) {
  std::vector<DType> strong;
  DType weak = DType::kBool;
  for (const Operand& operand : operands) {
    if (!operand.weak) strong.push_back(operand.dtype);
    if (operand.weak && operand.kind() > KindOf(weak)) weak = operand.dtype;
  }
  if (strong.empty()) return weak;
  const DType common = PromoteTypes(strong);
  return KindOf(weak) > KindOf(common) ? weak : common;
}

Integers Between(int64_t begin, int64_t end) {
  Integers all(std::max<int64_t>(end - begin, 0));
  std::iota(all.begin(), all.end(), begin);
  return all;
}

std::vector<Wire> Builder::Add(const OnnxNode& node) {
  stage.Spend(kStepsForNode + std::ssize(node.inputs));
  try {
    return sink.Add(node);
  } catch (const NeedsSize& error) {
    throw NeedsSize(*stage.place() + error.what());
  } catch (const Error& error) {
    throw Error(error.code(), *stage.place() + error.what());
  }
}

Wire Builder::WireOf(const Operand& operand) {
  if (!operand.number) return operand;
  return sink.Constant(value::Value(ScalarOf(operand)).ToTensor());
}

Operand Builder::Op(const std::string& op_type, const Operands& inputs,
                    graph::Attributes attributes, int64_t opset) {
  OnnxNode node{op_type, {}, std::move(attributes), opset};
  for (const Operand& input : inputs) node.inputs.push_back(WireOf(input));
  Operand result = Add(node).at(0);
  result.weak = result.shape.empty() && std::ranges::all_of(inputs, &Operand::weak);
  return result;
}

Operand Builder::Promoted(const std::string& op_type, Operands inputs,
                          graph::Attributes attributes) {
  const DType dtype = CommonType(inputs);
  for (Operand& input : inputs) input = Cast(input, dtype);
  return Op(op_type, inputs, std::move(attributes));
}

Operand Builder::Cast(const Operand& x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (x.number) return body::ConvertToElement(stage, *x.number, dtype);
  return Op("Cast", {x}, {{"to", graph::OnnxTypeCode(dtype)}});
}

Operand Builder::Array(const Operand& x, DType dtype) { return WireOf(Cast(x, dtype)); }

Operand Builder::Stack(const Operands& items, DType dtype, int64_t axis) {
  if (axis == 0 && std::ranges::all_of(items, IsKnown)) {
    const value::Value all = value::Allocate(dtype, std::ssize(items));
    for (size_t i = 0; i < items.size(); ++i) all(i) = ScalarOf(Cast(items[i], dtype));
    return sink.Constant(all.ToTensor());
  }
  Operands parts;
  for (const Operand& item : items) parts.push_back(Unsqueeze(Cast(item, dtype), {axis}));
  return Op("Concat", parts, {{"axis", axis}});
}

Operand Builder::List(const Integers& numbers) { return Stack({numbers.begin(), numbers.end()}); }

int64_t Builder::Axis(int64_t axis, int64_t rank) const {
  if (axis < -rank || axis >= rank) stage.Fail("there is no axis {} among {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Operand Builder::SizeOf(const Operand& x, int64_t axis) {
  axis = Axis(axis, x.rank());
  if (x.shape[axis] != kOpen) return x.shape[axis];
  Operand& size = sizes_[{x.id, axis}];
  if (!size) size = Op("Gather", {Op("Shape", {x}), axis});
  size.weak = true;
  return size;
}

Operands Builder::ShapeOf(const Operand& x) {
  Operands sizes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) sizes.push_back(SizeOf(x, axis));
  return sizes;
}

Operand Builder::Reshape(const Operand& x, const Operands& shape) {
  return Op("Reshape", {x, Stack(shape)}, {{"allowzero", int64_t{1}}});
}

Operand Builder::Expand(const Operand& x, const Operands& shape) {
  return Op("Expand", {x, Stack(shape)});
}

Operand Builder::Unsqueeze(const Operand& x, const Integers& axes) {
  return axes.empty() ? x : Op("Unsqueeze", {x, List(axes)});
}

Operand Builder::Transpose(const Operand& x, const Integers& order) {
  return order == Between(0, x.rank()) ? x : Op("Transpose", {x}, {{"perm", order}});
}

Operand Builder::Positions(const Operand& count) { return Op("Range", {0, count, 1}); }

Num Builder::Settle(const Operand& x) {
  if (x.number) return *x.number;
  if (!x.weak) {
    stage.Fail(
        "a Python number is needed here, not {}; only shapes and attributes can decide what a body "
        "on whole arrays does, so choose among elements with np.where",
        Describe(x));
  }
  const std::optional<Tensor> tensor = sink.Settle(x);
  if (!tensor) throw NeedsSize(*stage.place() + "this needs the value of a size that isn't fixed");
  if (x.dtype == DType::kBool) return body::Known(*static_cast<const uint8_t*>(tensor->data) != 0);
  if (x.dtype == DType::kInt64) return body::Int(*static_cast<const int64_t*>(tensor->data));
  return body::Known(value::Scalar(value::Value(*tensor)(value::Index())).Get<double>());
}

}  // namespace einloom::ops::arrays
