#include "engine/ranges/peer/peer.h"

#include <algorithm>

#include "base/call_scope.h"
#include "einloom/v1/domain_spec.pb.h"
#include "engine/model/lower_node.h"
#include "engine/ranges/peer/rules.h"
#include "engine/registry/attributes.h"

namespace einloom::ranges::peer {
namespace {

using ops::Term;
using ops::Terms;

const Rules& AllRules() {
  static const Rules rules = [] {
    Rules all;
    for (const auto add : {AddFunctions, AddLayers, AddNorms, AddProducts}) add(all);
    return all;
  }();
  return rules;
}

// The peer computes other operators in float32, and hands one's result to the next unrounded.
bool HasFloat16Kernel(const model::Op& op) {
  return op.what.definition->kind == ops::Kind::kView || Is(&op, {"Attention",
                                                                  "Celu",
                                                                  "Clip",
                                                                  "Compress",
                                                                  "DequantizeLinear",
                                                                  "IsInf",
                                                                  "LayerNormalization",
                                                                  "Max",
                                                                  "Min",
                                                                  "Mod",
                                                                  "QuantizeLinear",
                                                                  "RMSNormalization",
                                                                  "ReverseSequence",
                                                                  "RotaryEmbedding",
                                                                  "Round",
                                                                  "Scatter",
                                                                  "ScatterElements",
                                                                  "ScatterND",
                                                                  "Shrink",
                                                                  "Sign"});
}

// Such a kernel gets rounded operands, unless the peer prefers float32 for it too. So the greatest
// of some elements, once it has been reshaped, may be less than one of them.
void RoundOperands(Call& call) {
  if (!HasFloat16Kernel(call.op)) return;
  for (size_t i = 0; i < call.node.inputs.size(); ++i) {
    Term& input = call.node.inputs[i];
    if (input && input.dtype() == DType::kFloat16 && !input.IsConstant() &&
        !call.around.neighbours.IsStored(call.op.inputs[i]))
      input = AsReadBy(input, &call.op);
  }
}

// A definition computes at once what follows from its constant inputs, in einloom's own order. This
// has those sums and products bounded instead.
void KeepFromFolding(Call& call) {
  const auto is_constant = [&](size_t i) {
    return call.node.Has(i) && IsFloat(call.node[i]) && call.node[i].IsConstant();
  };
  const auto keep = [&](size_t i) {
    if (is_constant(i)) call.node.inputs[i] = Loosen(call.node[i], {});
  };
  if (call.op.what.definition->kind == ops::Kind::kComposition ||
      (Is(&call.op, {"Conv", "ConvTranspose", "Gemm"}) && is_constant(1)))
    keep(0);
  constexpr size_t kFirstState = 5;
  if (Is(&call.op, {"GRU", "LSTM", "RNN"})) keep(kFirstState);
}

}  // namespace

Lowered LowerForBoth(const model::Op& op, Terms inputs, const Surroundings& around,
                     const model::Services& services) {
  const auto lower = [&](const Terms& operands) {
    return model::LowerNode(*op.node, op.what, operands, services);
  };
  if (op.what.definition == nullptr) return {lower(inputs)};

  Call call{op, around, {.inputs = std::move(inputs)}};
  const auto lower_for_both = [&](Terms operands) {
    Call own{op, around, {.inputs = std::move(operands)}};
    RoundOperands(own);
    KeepFromFolding(own);
    LoosenProductOperands(own);
    LoosenFunctionOperands(own);
    LoosenLossOperands(own);
    own.results = lower(own.node.inputs);
    auto [rule, end] = AllRules().equal_range(op.node->op_type);
    if (rule != end && op.node->domain.empty() && own.results[0] && own.results[0].count() > 0) {
      own.node.attributes = registry::CompleteAttributes(*op.what.spec, op.node->attributes);
      for (; rule != end; ++rule) rule->second(own);
    }
    call.note = own.note;
    return std::move(own.results);
  };
  const auto varies = [](const Term& input) { return input && !input.IsConstant(); };
  if (std::ranges::any_of(call.node.inputs, varies)) {
    call.results = lower_for_both(call.node.inputs);
  } else {
    call.results = lower(call.node.inputs);
    call.results = FoldForBoth(call, lower_for_both, *services.budget);
  }
  return {std::move(call.results), call.note};
}

}  // namespace einloom::ranges::peer
