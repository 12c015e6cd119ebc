#include "base/refuse.h"
#include "engine/graph/inline_functions.h"
#include "engine/ranges/analysis.h"
#include "engine/ranges/findings.h"
#include "engine/ranges/half/mix.h"
#include "engine/ranges/problem.h"
#include "engine/ranges/samples.h"

namespace einloom::ranges {
namespace {

void CheckRequest(const RangesRequest& request) {
  if (request.as && request.as != DType::kFloat16 && request.as != DType::kBFloat16)
    Refuse("--as must be float16 or bfloat16, and is {}", DTypeName(*request.as));
  if (request.convert && !request.as) Refuse("to convert the model, add --as float16 or bfloat16");
}

void AddSeen(const Extents& seen, RangesReport& report) {
  for (TensorRange& tensor : report.tensors) {
    const auto found = seen.find(tensor.name);
    if (found != seen.end()) tensor.seen = RangeOf(found->second.range);
  }
}

}  // namespace

Analysis AnalyseModel(const graph::Model& model, const RangesRequest& request,
                      const model::Services& services) {
  CheckRequest(request);
  const graph::Graph stored = InlineFunctions(model);
  const Problem problem = PoseProblem(stored, request);
  const std::vector<Feed> samples = SplitSamples(request.samples, problem, stored, services.budget);
  Observer original(problem.graph, services);
  const Extents seen = original.ObserveAll(samples);

  Analysis analysis;
  if (request.as) {
    half::Mix mix =
        half::MixPrecisions({problem, stored, request, samples, seen}, original, services);
    analysis.result = std::move(mix.result);
    if (mix.graph) {
      analysis.converted = model;
      analysis.converted->graph = std::move(*mix.graph);
      analysis.converted->functions.clear();
    }
  } else {
    analysis.result.report = Judge(problem, request.search_seconds, samples, services);
  }
  AddSeen(seen, analysis.result.report);
  if (analysis.result.mixed) AddSeen(seen, *analysis.result.mixed);
  return analysis;
}

}  // namespace einloom::ranges
