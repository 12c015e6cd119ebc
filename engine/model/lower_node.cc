#include "engine/model/lower_node.h"

#include <algorithm>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "einloom/v1/domain_spec.pb.h"
#include "engine/ops/call.h"
#include "engine/registry/attributes.h"
#include "engine/registry/domain.h"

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

registry::Inference Infer(const graph::Node& node, const Operator& op, const Terms& inputs) {
  if (op.inference != nullptr) return *op.inference;
  std::vector<std::optional<registry::TensorType>> types(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Term& input = inputs[i];
    if (!input) continue;
    const bool visible = input.IsConstant() && (input.count() <= kSmallInput || IsKnown(op, i));
    types[i] = {input.dtype(), std::vector<graph::Dim>(input.shape().begin(), input.shape().end()),
                visible ? std::optional(input.tensor()) : std::nullopt};
  }
  while (!types.empty() && !types.back()) types.pop_back();
  const int results = op.spec->variadic_results() ? static_cast<int>(node.outputs.size()) : 0;
  return op.domain->rules().Infer(*op.spec, types, node.attributes, results, CurrentContext());
}

Terms DefineBuiltIn(const Operator& op, ops::TypedNode node) {
  const ops::Definition& definition = *op.definition;
  if (!definition.define) Refuse("it can't be computed by itself");
  if (definition.takes_halves || definition.kind == ops::Kind::kView)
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
    call.arguments.push_back(input ? std::optional(Tensor{input.dtype(), input.shape()})
                                   : std::nullopt);
  }
  for (const TermType& result : node.results) call.results.push_back({result.dtype, result.shape});
  return Opaque(services.bodies->Define(call), present, node.results,
                /*folds=*/op.inference == nullptr);
}

}  // namespace

std::vector<size_t> InputsToKnow(const graph::Node& node, const Operator& op, const Terms& inputs) {
  const bool unsettled = op.definition == nullptr && !IsSettled(Infer(node, op, inputs));
  std::vector<size_t> positions;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] && !inputs[i].IsConstant() &&
        (IsKnown(op, i) || (unsettled && inputs[i].count() <= kSmallInput)))
      positions.push_back(i);
  }
  return positions;
}

Terms LowerNode(const graph::Node& node, const Operator& op, Terms inputs,
                const Services& services) {
  const registry::Inference inference = Infer(node, op, inputs);
  const size_t count = CountOutputs(node, op);
  if (count > inference.results.size())
    Refuse("it has {} outputs, but its operator gives {}", count, inference.results.size());
  for (const registry::TensorType& type : inference.results)
    CheckRank(type.dims ? type.dims->size() : 0, [] { return "its result"; });
  const bool dynamic = op.definition != nullptr && op.definition->dynamic;
  if (!dynamic) RefuseIfOpen(inference);

  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  ops::TypedNode view{std::max<int64_t>(op.spec->since_version(), 1), std::move(inputs),
                      registry::CompleteAttributes(*op.spec, node.attributes)};
  for (const registry::TensorType& type : inference.results)
    view.results.push_back({type.dtype.value_or(DType()), ShapeOf(type).value_or(Shape())});
  // A body always has all its results.
  if (op.definition != nullptr) view.results.resize(count);
  Terms results =
      op.definition != nullptr ? DefineBuiltIn(op, view) : DefineUsers(op, view, services);
  results.resize(count);
  for (size_t i = 0; i < count; ++i) {
    const TermType& wanted = view.results[i];
    const Term& result = results[i];
    if (node.outputs[i].empty() ||
        (result && result.dtype() == wanted.dtype && (dynamic || result.shape() == wanted.shape)))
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
