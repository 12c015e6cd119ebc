// Chooses the order in which an einsum's operands are contracted. It reads only labels and
// extents, so one plan serves every call with those shapes, and unless it is given
// `search_seconds` it finds the same plan each time.
#ifndef ENGINE_EINSUM_PLANNER_H_
#define ENGINE_EINSUM_PLANNER_H_

#include "engine/core/cancellation.h"
#include "engine/core/dtype.h"
#include "engine/einsum/expression.h"
#include "engine/einsum/plan.h"

namespace einloom {

// Raised whenever stored plans should be searched for again.
inline constexpr int kPlannerVersion = 1;

// Thread-safe. A memory limit of 0 is no limit. Throws Error: kInvalidArgument for a wrong option
// or path, and kResourceExhausted if it finds no order within the limit. `known` is a plan for the
// same expression that the search starts from.
Plan PlanContraction(const Expression& expr, DType dtype, const PlanOptions& options = {},
                     const CallContext& context = {}, const Plan* known = nullptr);

// Throws Error (kInvalidArgument) if the memory limit or the search's time makes no sense.
void CheckPlanOptions(const PlanOptions& options);

bool FitsMemoryLimit(double peak_bytes, const PlanOptions& options);

}  // namespace einloom

#endif  // ENGINE_EINSUM_PLANNER_H_
