#include "engine/model/lower_node.h"

#include <algorithm>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "einloom/v1/domain_spec.pb.h"
#include "engine/model/fold_sizes.h"
#include "engine/ops/call.h"
#include "engine/registry/attributes.h"
#include "engine/registry/domain.h"
#include "engine/registry/onnx_domain.h"
#include "engine/registry/size_tracer.h"

namespace einloom::model {
namespace {

using ops::Term;
using ops::Terms;
using ops::TermType;

// Of a user's operator, a rule sees the elements of the inputs that are no larger.
constexpr int64_t kSmallInput = 1024;

bool IsKnown(const Operator& op, size_t input) {
  return op.definition != nullptr && std::ranges::count(op.definition->known, input) > 0;
}

size_t CountOutputs(const graph::Node& node, const Operator& op) {
  size_t count = node.outputs.size();
  while (!op.spec->variadic_results() && count > 1 && node.outputs[count - 1].empty()) --count;
  if (count == 0) Refuse("it has no output");
  return count;
}

void RefuseIfOpen(const registry::Inference& inference) {
  for (size_t i = 0; i < inference.results.size(); ++i) {
    const registry::TensorType& type = inference.results[i];
    if (!type.type_name.empty()) Refuse("result {} is a {}, not a tensor", i, type.type_name);
    if (!type.dtype || !ShapeOf(type))
      Refuse("its rule leaves the {} of result {} unknown", type.dtype ? "shape" : "element type",
             i);
  }
  for (const registry::PendingCheck& check : inference.pending)
    Refuse("{}:{}: `{}` depends on something unknown", check.file, check.line, check.text);
}

// Without a tracer, the rule sees the examples of open sizes.
registry::Inference Infer(const graph::Node& node, const Operator& op, const Terms& inputs,
                          registry::SizeTracer* tracer = nullptr) {
  if (op.inference != nullptr) return *op.inference;
  std::vector<std::optional<registry::TensorType>> types(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Term& input = inputs[i];
    if (!input) continue;
    registry::TensorType& type = types[i].emplace(registry::TensorType{input.dtype()});
    if (input.IsSequence()) continue;
    type.dims.emplace();
    for (const Size& size : input.shape())
      type.dims->push_back(tracer != nullptr ? tracer->DimOf(size) : size.example());
    if (!input.IsKnown() || (input.count() > kSmallInput && !IsKnown(op, i))) continue;
    type.value = input.primitive().tensor;
    if (tracer == nullptr || input.IsConstant()) continue;
    // A user's rule might tell the integers that it would get from floats.
    if (op.definition == nullptr && input.dtype() == DType::kFloat32) {
      input.Integers();  // Fixes them.
    } else {
      tracer->SetElements(i, input.Elements());
    }
  }
  while (!types.empty() && !types.back()) types.pop_back();
  const int results = op.spec->variadic_results() ? static_cast<int>(node.outputs.size()) : 0;
  return op.domain->rules().Infer(*op.spec, types, node.attributes, results, CurrentContext(),
                                  tracer);
}

// The rule's results, if it can follow the open sizes to the end.
std::optional<std::vector<TermType>> InferOpen(const graph::Node& node, const Operator& op,
                                               const Terms& inputs) {
  registry::SizeTracer tracer;
  registry::Inference inference;
  try {
    inference = Infer(node, op, inputs, &tracer);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument) throw;
    return std::nullopt;  // Its message has names in place of sizes.
  }
  if (!inference.pending.empty()) return std::nullopt;
  std::vector<TermType> results;
  for (const registry::TensorType& type : inference.results) {
    if (!type.dtype || !type.dims || !type.type_name.empty()) return std::nullopt;
    Sizes& shape = results.emplace_back(TermType{*type.dtype}).shape;
    for (const graph::Dim& dim : *type.dims) {
      const std::optional<Size> size = tracer.SizeOf(dim);
      if (!size) return std::nullopt;
      shape.push_back(*size);
    }
  }
  return results;
}

// Whether its rule can't tell the shapes of its results.
bool LeavesShapes(const Operator& op) {
  return op.definition != nullptr &&
         (op.definition->dynamic || op.definition->kind == ops::Kind::kSequence);
}

std::vector<TermType> InferResults(const graph::Node& node, const Operator& op,
                                   const Terms& inputs) {
  const auto is_open = [](const Term& input) {
    return input && !(input.shape().IsFixed() && input.primitive().elements.IsFixed());
  };
  if (!LeavesShapes(op) && std::ranges::any_of(inputs, is_open)) {
    if (auto results = op.inference == nullptr ? InferOpen(node, op, inputs) : std::nullopt)
      return *std::move(results);
    for (const Term& input : inputs) {
      if (!is_open(input)) continue;
      static_cast<void>(Shape(input.shape()));
      static_cast<void>(Shape(input.primitive().elements));
    }
  }
  const registry::Inference inference = Infer(node, op, inputs);
  for (const registry::TensorType& type : inference.results)
    CheckRank(type.dims ? type.dims->size() : 0, [] { return "its result"; });
  if (!LeavesShapes(op)) RefuseIfOpen(inference);
  std::vector<TermType> results;
  for (const registry::TensorType& type : inference.results)
    results.push_back({type.dtype.value_or(DType()), ShapeOf(type).value_or(Shape())});
  return results;
}

// A number that is new each time that the node runs.
Term Draw(const std::shared_ptr<std::atomic<uint64_t>>& draws) {
  const auto next = [draws](void* element, const SizeValues& /*values*/) {
    *static_cast<uint64_t*>(element) = (*draws)++;
  };
  if (!ops::Evaluator::Current().compiles) return ops::Table(DType::kUint64, {}, {}, next);
  return ops::Record(
      {.kind = ops::Primitive::Kind::kTable, .dtype = DType::kUint64, .table = next});
}

Terms DefineBuiltIn(const Operator& op, ops::TypedNode node) {
  const ops::Definition& definition = *op.definition;
  if (!definition.define) Refuse("it can't be computed by itself");
  if (definition.takes_halves || definition.kind == ops::Kind::kView ||
      definition.kind == ops::Kind::kSequence)
    return definition.define(node);
  const std::vector<TermType> narrow = node.results;
  for (Term& input : node.inputs) {
    if (input) input = Cast(input, WorkingType(input.dtype()));
  }
  for (TermType& result : node.results) result.dtype = WorkingType(result.dtype);
  Terms results = definition.define(node);
  for (size_t i = 0; i < std::min(results.size(), narrow.size()); ++i) {
    if (results[i] && results[i].dtype() == node.results[i].dtype)
      results[i] = Cast(results[i], narrow[i].dtype);
  }
  return results;
}

Terms DefineUsers(const Operator& op, const ops::TypedNode& node, const Services& services) {
  Terms present = node.inputs;
  std::erase_if(present, std::logical_not());
  if (!op.spec->einsum().empty()) {
    const DType dtype = node.results[0].dtype;
    for (Term& operand : present) operand = Cast(operand, WorkingType(dtype));
    return {Cast(Contract(present, Subscripts(op.spec->einsum())), dtype)};
  }
  ops::OperatorCall call{.domain = op.domain->spec(), .op = op.spec, .attributes = node.attributes};
  for (const Term& input : node.inputs) {
    call.arguments.push_back(input ? std::optional(TermType{input.dtype(), input.shape()})
                                   : std::nullopt);
  }
  call.results = node.results;
  return services.bodies->Define(call, present, /*folds=*/op.inference == nullptr);
}

}  // namespace

std::vector<size_t> InputsToKnow(const graph::Node& node, const Operator& op, const Terms& inputs) {
  bool unsettled = false;
  try {
    unsettled = op.definition == nullptr && !IsSettled(Infer(node, op, inputs));
  } catch (const Error& error) {
    // LowerNode will say the same, once it has traced which condition on the sizes fails.
    if (error.code() != ErrorCode::kInvalidArgument) throw;
  }
  std::vector<size_t> positions;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] && !inputs[i].IsKnown() && !inputs[i].IsSequence() &&
        (IsKnown(op, i) || (unsettled && inputs[i].count() <= kSmallInput)))
      positions.push_back(i);
  }
  return positions;
}

std::vector<AxisSet> OpenAxesOfResults(const graph::Node& node, const Operator& op,
                                       const Terms& inputs) {
  registry::SizeTracer tracer;
  std::vector<AxisSet> sets(node.outputs.size(), kAllAxes);
  try {
    const registry::Inference inference = Infer(node, op, inputs, &tracer);
    for (size_t i = 0; i < std::min(sets.size(), inference.results.size()); ++i)
      sets[i] = OpenAxesOf(inference.results[i].dims);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument) throw;  // Running it will say why.
  }
  return sets;
}

Terms LowerNode(const graph::Node& node, const Operator& op, Terms inputs,
                const Services& services) {
  const bool on_sequences = op.definition != nullptr && op.definition->kind == ops::Kind::kSequence;
  for (size_t i = 0; i < inputs.size() && !on_sequences; ++i) {
    if (!inputs[i] || !inputs[i].IsSequence()) continue;
    if (op.definition != nullptr && node.op_type == "Identity") return {inputs[0]};
    Refuse("input {} is a sequence, not a tensor", i);
  }
  std::vector<TermType> types = InferResults(node, op, inputs);
  const size_t count = CountOutputs(node, op);
  if (count > types.size())
    Refuse("it has {} outputs, but its operator gives {}", count, types.size());
  for (const TermType& type : types) CheckRank(type.shape.size(), [] { return "its result"; });

  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  ops::TypedNode view{std::max<int64_t>(op.spec->since_version(), 1), std::move(inputs),
                      registry::CompleteAttributes(*op.spec, node.attributes), std::move(types)};
  // A body always has all its results.
  if (op.definition != nullptr) view.results.resize(count);
  if (op.draws) view.draw = Draw(op.draws);
  if (std::optional<Term> sizes =
          registry::IsOnnxDomain(node.domain) ? FoldSizes(node.op_type, view) : std::nullopt)
    return {*std::move(sizes)};
  Terms results =
      op.definition != nullptr ? DefineBuiltIn(op, view) : DefineUsers(op, view, services);
  results.resize(count);
  for (size_t i = 0; i < count; ++i) {
    const TermType& wanted = view.results[i];
    const Term& result = results[i];
    if (node.outputs[i].empty() || on_sequences ||
        (result && result.dtype() == wanted.dtype &&
         (LeavesShapes(op) || result.shape() == wanted.shape)))
      continue;
    throw Error(ErrorCode::kInternal,
                fmt::format("its rule gives {} {} as result {}, but its definition gives {} {}",
                            DTypeName(wanted.dtype), FormatShape(wanted.shape), i,
                            result ? DTypeName(result.dtype()) : "none",
                            result ? FormatShape(result.shape()) : ""));
  }
  return results;
}

}  // namespace einloom::model
