// The scheduler's last pass, and the one place that says which kernels serve an operation: the one
// that runs first, and the candidates that a TunedKernel tries later.
#ifndef ENGINE_CONTRACT_STEP_BUILDER_H_
#define ENGINE_CONTRACT_STEP_BUILDER_H_

#include <vector>

#include "engine/contract/find_fusions.h"
#include "engine/contract/operation.h"
#include "engine/steps/product_step.h"

namespace einloom {

// Intermediates are named by the step that writes them, and have no place yet.
std::vector<Step> BuildSteps(const Operations& operations,
                                      const std::vector<Chain>& chains, const Shape& extents,
                                      const Target& target, const CallContext& context);

// `scaled` is whether the step may be given an alpha other than 1, or a beta other than 0.
TunedKernel::Candidates CandidatesOf(const Blocking& blocking, const ProductOptions& options,
                                   bool scaled, const Target& target);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_STEP_BUILDER_H_
