#include "engine/model/lower_body.h"

#include <algorithm>

#include "base/refuse.h"
#include "einloom/v1/domain_spec.pb.h"
#include "engine/model/lower_node.h"
#include "engine/ops/arrays/evaluate.h"
#include "engine/registry/onnx_domain.h"

// NOLINTBEGIN(misc-no-recursion): a body calls only ONNX's operators, and those have no bodies.
namespace einloom::model {
namespace {

namespace arrays = ops::arrays;
using ops::Term;
using ops::Terms;

class TermSink final : public arrays::NodeSink {
 public:
  explicit TermSink(const Services& services) : services_(services) {}

  arrays::Wire Keep(const Term& term) {
    if (!term) return {};
    arrays::Wire wire{static_cast<int>(terms_.size()), term.dtype()};
    for (const Size& size : term.shape())
      wire.shape.push_back(size.IsFixed() ? size.example() : arrays::kOpen);
    terms_.push_back(term);
    return wire;
  }

  Term TermOf(const arrays::Wire& wire) const { return wire.id < 0 ? Term() : terms_[wire.id]; }

  arrays::Wire Constant(Tensor tensor) override { return Keep(ops::Constant(std::move(tensor))); }

  std::vector<arrays::Wire> Add(const arrays::OnnxNode& given) override {
    const graph::Node node{.op_type = given.op_type,
                           .outputs = std::vector<std::string>(given.outputs, "result"),
                           .attributes = given.attributes};
    const Operator op = FindForBody(node.op_type, given.opset);
    Terms inputs;
    for (const arrays::Wire& input : given.inputs) inputs.push_back(TermOf(input));
    for (const size_t input : InputsToKnow(node, op, inputs)) {
      throw arrays::NeedsSize(
          fmt::format("input {} of {} must follow from shapes and attributes, or be an argument "
                      "whose elements the rule needs",
                      input, node.op_type));
    }
    std::vector<arrays::Wire> results;
    for (const Term& result : LowerNode(node, op, std::move(inputs), services_))
      results.push_back(Keep(result));
    return results;
  }

  std::optional<Tensor> Settle(const arrays::Wire& wire) override {
    const Term term = TermOf(wire);
    if (term.IsConstant()) return ops::Dense(term);
    if (!term.IsKnown()) return std::nullopt;
    return ops::Dense(Cast(ops::IntegerConstant(term.shape(), term.Integers()), term.dtype()));
  }

  const v1::OperatorSpec& Find(const std::string& op_type, int64_t opset) override {
    return *FindForBody(op_type, opset).spec;
  }

  int64_t opset() const override { return registry::kNewestOnnxOpset; }
  bool ChecksSizes() const override { return true; }

 private:
  const Services& services_;
  Terms terms_;
};

Terms Evaluate(const ops::OperatorCall& call, const Terms& inputs, const Services& services) {
  TermSink sink(services);
  std::vector<arrays::Wire> arguments;
  for (const Term& input : inputs) arguments.push_back(sink.Keep(input));
  Terms results;
  for (const arrays::Wire& result : arrays::Evaluate(call, arguments, sink))
    results.push_back(sink.TermOf(result));
  return results;
}

// What has no formula, such as a shape that follows from a square root, fixes all the sizes.
Terms EvaluateOrFix(const ops::OperatorCall& call, const Terms& inputs, const Services& services) {
  const auto is_open = [](const Term& input) { return input && !input.shape().IsFixed(); };
  const bool was_open = std::ranges::any_of(inputs, is_open);
  try {
    return Evaluate(call, inputs, services);
  } catch (const arrays::NeedsSize&) {
    if (!was_open) throw;
  }
  for (const Term& input : inputs) {
    if (input) static_cast<void>(Shape(input.shape()));
  }
  return Evaluate(call, inputs, services);
}

}  // namespace

Operator FindForBody(const std::string& op_type, int64_t opset) {
  if (opset < 1 || opset > registry::kNewestOnnxOpset)
    Refuse("einloom knows the opsets from 1 to {}, and not {}", registry::kNewestOnnxOpset, opset);
  if (registry::OnnxDomain()->FindOperator(op_type, opset) == nullptr ||
      !ops::OnnxDefinitions().contains(op_type))
    Refuse("ONNX has no operator {:?} in opset {}", op_type, opset);
  Operator op = FindOperator({.op_type = op_type}, opset, nullptr);
  const ops::Kind kind = op.definition->kind;
  if (op.definition->dynamic)
    Refuse("a body can't call {}, since the shape of its result depends on elements", op_type);
  if (kind == ops::Kind::kRandom || kind == ops::Kind::kSequence || kind == ops::Kind::kControlFlow)
    Refuse("a body can't call {}, since it has no graphs, sequences or random numbers", op_type);
  return op;
}

Terms LowerBody(const ops::OperatorCall& call, const v1::FunctionSpec& body, const Terms& inputs,
                const Services& services) {
  Terms results = EvaluateOrFix(call, inputs, services);
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].shape() == call.results[i].shape) continue;
    Refuse("{}:{}: the body returns the shape {} as result {}, but its rule gives {}",
           body.place().file(), body.place().line(), FormatShape(results[i].shape()), i,
           FormatShape(call.results[i].shape));
  }
  return results;
}

}  // namespace einloom::model
// NOLINTEND(misc-no-recursion)
