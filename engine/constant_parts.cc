#include "engine/constant_parts.h"

#include <utility>

#include "engine/einsum/layout.h"
#include "engine/einsum/parts.h"

namespace einloom {

std::vector<PlanPart> SplitAtConstants(const PlanRequest& request,
                                       const std::vector<int>& constants) {
  const Expression expr = ParseEinsum(request.subscripts, request.shapes);
  const EinsumTree tree = OptimizeLayout(BuildTree(expr, {request.options.path.value_or(Path())}));
  std::vector<bool> is_constant(expr.inputs.size());
  for (const int position : constants) is_constant.at(position) = true;
  std::vector<PlanPart> parts;
  for (TreePart& part : CutTree(expr, tree, SubtreesOf(tree, is_constant))) {
    parts.push_back({std::move(part.inputs),
                     SubscriptsOf(part.expr),
                     {.path = std::move(part.plan.path),
                      .memory_limit_bytes = request.options.memory_limit_bytes}});
  }
  return parts;
}

}  // namespace einloom
