// Back-substitution. An element, and its negation, are each bounded from above by a linear function
// of ever earlier tensors. Every rounding on the way adds to the constant term: the model's, and
// those of this arithmetic in double.
#ifndef ENGINE_RANGES_LINEAR_SUBSTITUTE_H_
#define ENGINE_RANGES_LINEAR_SUBSTITUTE_H_

#include "engine/core/memory_budget.h"
#include "engine/ranges/linear/plan.h"

namespace einloom::ranges::linear {

// Bounds of a target whose intervals are finite. `spent` grows by the work, and the tiles that
// remain when it passes `limit` may be any number. An ops::Evaluator must be serving this thread.
AbstractTensor Substitute(const ops::Primitive& target, const Plan& plan, const Premises& premises,
                          MemoryBudget& budget, double limit, double& spent);

}  // namespace einloom::ranges::linear

#endif  // ENGINE_RANGES_LINEAR_SUBSTITUTE_H_
