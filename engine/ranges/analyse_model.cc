#include "engine/graph/inline_functions.h"
#include "engine/ranges/analysis.h"
#include "engine/ranges/problem.h"
#include "engine/value/refuse.h"

namespace einloom::ranges {

Analysis AnalyseModel(const graph::Model& model, const RangesRequest& request,
                      const compiler::Services& services, const CallContext& context) {
  using value::internal::Refuse;
  if (request.as || request.convert || !request.samples.empty())
    Refuse("--as, -o and --samples are not supported");
  if (!(request.search_seconds >= 0))
    Refuse("--search-seconds must be 0 or more, and is {}", request.search_seconds);
  const Problem problem = PoseProblem(graph::InlineFunctions(model), request);
  return {{Judge(problem, request.search_seconds, {}, services, context)}};
}

}  // namespace einloom::ranges
