// A body's call of one of ONNX's operators.
#include <algorithm>

#include "einloom/v1/domain_spec.pb.h"
#include "engine/graph/graph.h"
#include "engine/graph/visit.h"
#include "engine/ops/arrays/functions.h"
#include "engine/ops/arrays/variable.h"
#include "engine/ops/body/containers.h"

namespace einloom::ops::arrays {
namespace {

constexpr int64_t kMostOutputs = 65'536;

const v1::OperatorSpec& Find(Builder& b, const OnnxNode& node) {
  try {
    return b.sink.Find(node.op_type, node.opset);
  } catch (const Error& error) {
    throw Error(error.code(), *b.stage.place() + error.what());
  }
}

bool IsArray(const Object& object) {
  const Variable* variable = VariableOf(object);
  return variable != nullptr && !variable->Read().weak;
}

// Python's numbers, and lists of them, take the type of an array that is declared like them.
// Failing that, floats take that of the first array of floats.
DType TypeOfNumbers(const v1::OperatorSpec& spec, const std::vector<Object>& inputs, size_t input,
                    DType own) {
  const auto declared = [&](size_t i) {
    const int last = spec.arguments_size() - 1;
    return last < 0 ? std::string() : spec.arguments(std::min(static_cast<int>(i), last)).type();
  };
  std::optional<DType> first_float;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!IsArray(inputs[i])) continue;
    const DType dtype = VariableOf(inputs[i])->Read().dtype;
    if (declared(i) == declared(input) && KindOf(dtype) >= KindOf(own)) return dtype;
    if (!first_float && KindOf(dtype) == DTypeKind::kFloat) first_float = dtype;
  }
  return KindOf(own) == DTypeKind::kFloat ? first_float.value_or(DType::kFloat32) : own;
}

Wire InputOf(Builder& b, const v1::OperatorSpec& spec, const std::vector<Object>& inputs,
             size_t input) {
  if (std::holds_alternative<body::None>(inputs[input])) return {};
  Operand x = OperandOf(b, inputs[input]);
  if (IsArray(inputs[input])) return x;
  const DType own = x.shape == Shape{0} ? DType::kInt64 : x.dtype;
  return b.Array(x, TypeOfNumbers(spec, inputs, input, own));
}

double RealOf(Builder& b, const Object& object) {
  return value::Scalar(b.Settle(OperandOf(b, object)).number).Get<double>();
}

graph::Attribute AttributeOf(Builder& b, const v1::AttributeSpec& spec, const Object& object) {
  using Spec = v1::AttributeSpec;
  const Arguments one(b, {&object, 1});
  if (const auto* dtype = std::get_if<DType>(&object)) return graph::OnnxTypeCode(*dtype);
  if (spec.type() == Spec::FLOAT) return RealOf(b, object);
  if (spec.type() == Spec::STRING) return one.String(0);
  if (spec.type() == Spec::INTS) return one.Ints(0);
  if (spec.type() == Spec::TENSOR) {
    const std::optional<Tensor> tensor = b.sink.Settle(one.Array(0));
    if (!tensor) b.stage.Fail("the attribute {} must be a constant", spec.name());
    return *tensor;
  }
  if (spec.type() != Spec::FLOATS && spec.type() != Spec::STRINGS) return one.Int(0);
  const std::vector<Object> items = ItemsOrSelf(b, object);
  std::vector<double> reals;
  std::vector<std::string> strings;
  for (size_t i = 0; i < items.size(); ++i) {
    if (spec.type() == Spec::FLOATS) reals.push_back(RealOf(b, items[i]));
    if (spec.type() == Spec::STRINGS) strings.push_back(Arguments(b, items).String(i));
  }
  return spec.type() == Spec::FLOATS ? graph::Attribute(reals) : strings;
}

void ReadAttributes(Builder& b, const v1::OperatorSpec& spec, const Object& list, OnnxNode& node) {
  const std::vector<Object> items = ItemsOrSelf(b, list);
  const Arguments given(b, items);
  for (size_t i = 0; i < items.size(); i += 2) {
    const std::string& name = given.String(i);
    const auto declared = std::ranges::find(spec.attributes(), name, &v1::AttributeSpec::name);
    if (declared == spec.attributes().end())
      b.stage.Fail("{} has no attribute {:?} in opset {}", node.op_type, name, node.opset);
    if (given.Has(i + 1)) node.attributes[name] = AttributeOf(b, *declared, items[i + 1]);
  }
}

// Optional outputs are left out, but Split tells its own number.
int64_t UsualOutputs(const v1::OperatorSpec& spec, const OnnxNode& node) {
  if (node.op_type != "Split") return spec.has_res_num() ? spec.res_num() : 1;
  if (const auto* count = graph::FindAttribute<int64_t>(node.attributes, "num_outputs"))
    return *count;
  if (const auto* sizes = graph::FindAttribute<Integers>(node.attributes, "split"))
    return std::ssize(*sizes);
  return node.inputs.size() > 1 && node.inputs[1].shape.size() == 1 ? node.inputs[1].shape[0] : 1;
}

}  // namespace

Object CallOnnx(Builder& b, const Arguments& arguments) {
  OnnxNode node{.op_type = arguments.String(0), .opset = arguments.Int(1)};
  const v1::OperatorSpec& spec = Find(b, node);
  const std::vector<Object> inputs = ItemsOrSelf(b, arguments.At(3));
  for (size_t i = 0; i < inputs.size(); ++i) {
    b.stage.Spend(IsArray(inputs[i]) ? 1 : std::ssize(inputs));
    node.inputs.push_back(InputOf(b, spec, inputs, i));
  }
  ReadAttributes(b, spec, arguments.At(4), node);
  const int64_t count = arguments.Has(2) ? arguments.Int(2) : UsualOutputs(spec, node);
  if (count < 1 || count > kMostOutputs)
    b.stage.Fail("{} can't have {} outputs", node.op_type, count);
  node.outputs = count;
  std::vector<Object> results;
  for (const Wire& wire : b.Add(node)) results.push_back(NewObject(b, wire));
  if (count == 1 && node.op_type != "Split") return results[0];
  return b.stage.NewList(std::move(results));
}

}  // namespace einloom::ops::arrays
