#include "engine/model/folder.h"

#include "base/call_scope.h"
#include "engine/model/lower_node.h"
#include "engine/model/lower_terms.h"

namespace einloom::model {

Folder::Folder(const Services& services, const value::RunOptions& limits)
    : services_(services), limits_(limits) {
  Target& target = services_.target;
  multiplies_bytes = target.isa > Isa::kBaseline && target.dots.bytes;
  if (target.ahead == nullptr) return;
  target.ahead = nullptr;
  target.isa = ChooseIsa(IsaName(target.isa));
  target.dots = {};
}

std::vector<Tensor> Folder::Evaluate(const ops::Terms& terms) {
  const LoweredTerms lowered = LowerTerms({}, terms, {services_});
  return lowered.Run({}, {}, PlacesFor(lowered.program, {}), limits_);
}

Tensor Folder::Allocate(DType dtype, const Shape& shape) {
  return AllocateTensor(dtype, shape, limits_.budget);
}

Reservation Folder::AdmitPrimitive() {
  // As much again is a fair guess at its lists, and at what the passes note about it.
  constexpr int64_t kBytes = 2 * sizeof(ops::Primitive);
  limits_.call->ThrowIfStopped();
  return limits_.budget->Reserve(kBytes, "the model's unrolled graph");
}

std::vector<Tensor> FoldNode(const graph::Node& node, int64_t opset,
                             const std::vector<std::optional<Tensor>>& inputs,
                             const Services& services) {
  Workers workers(services.target.threads);
  const value::RunOptions limits{&CurrentContext(), services.budget, &workers};
  Folder folder(services, limits);
  ops::Terms terms;
  terms.reserve(inputs.size());
  for (const std::optional<Tensor>& input : inputs)
    terms.push_back(input ? ops::Constant(*input) : ops::Term());
  return folder.Evaluate(
      LowerNode(node, FindOperator(node, opset, services.find_domain), terms, services));
}

}  // namespace einloom::model
