// Joins the bounds of a model to its conversion to 16 bits.

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/refuse.h"
#include "engine/api/default_timeout.h"
#include "engine/api/models.h"
#include "engine/contract/call_layout.h"
#include "engine/graph/inline_functions.h"
#include "engine/graph/rewrite_as_loops.h"
#include "engine/graph/widen_narrow_types.h"
#include "engine/half/mix.h"
#include "engine/half/stamp.h"
#include "engine/ranges/findings.h"
#include "engine/ranges/problem.h"
#include "engine/ranges/samples.h"

namespace einloom {
namespace {

void AddSeen(const ranges::Extents& seen, RangesReport& report) {
  for (TensorRange& tensor : report.tensors) {
    const auto found = seen.find(tensor.name);
    if (found != seen.end()) tensor.seen = ranges::RangeOf(found->second.range);
  }
}

bool Passes(const RangesRequest& request, const RangesResult& result) {
  if (!result.mixed || !result.accuracy) return result.report.verdict == Verdict::kSafe;
  const auto breaks = [](const Finding& it) {
    return it.status == Finding::Status::kDefect && it.reach != Finding::Reach::kMasked;
  };
  return result.accuracy->met &&
         (result.mixed->verdict == Verdict::kSafe ||
          (request.tolerance && std::ranges::none_of(result.mixed->findings, breaks)));
}

half::Mix Analyse(const graph::Model& model, const RangesRequest& request,
                  const model::Services& services) {
  if (request.as && request.as != DType::kFloat16 && request.as != DType::kBFloat16)
    Refuse("--as must be float16 or bfloat16, and is {}", DTypeName(*request.as));
  if (request.convert && !request.as) Refuse("to convert the model, add --as float16 or bfloat16");
  if (!request.as &&
      (request.tolerance || !request.keep_nodes.empty() || !request.convert_nodes.empty()))
    Refuse("a tolerance, and nodes to keep or to convert, need --as float16 or bfloat16");
  graph::Graph inlined = RewriteAsLoops(InlineFunctions(model));
  if (request.convert && HasNarrowTypes(inlined))
    Refuse(
        "a model with 8-bit floats, or types narrower than a byte, can be analysed but not "
        "converted");
  const graph::Graph stored = WidenNarrowTypes(std::move(inlined), services.budget);
  const ranges::Problem problem = ranges::PoseProblem(stored, request);
  const std::vector<ranges::Feed> samples =
      SplitSamples(request.samples, problem, stored, services.budget);
  ranges::Observer original(problem.graph, services);
  const ranges::Extents seen = original.ObserveAll(samples);

  half::Mix mix;
  if (request.as) {
    mix = half::MixPrecisions({problem, stored, request, samples, seen}, original, services);
  } else {
    mix.result.report = Judge(problem, request.search_seconds, samples, services);
  }
  AddSeen(seen, mix.result.report);
  if (mix.result.mixed) AddSeen(seen, *mix.result.mixed);
  mix.result.passes = Passes(request, mix.result);
  return mix;
}

}  // namespace

AnalysedModel FindRanges(const ModelSource& source, RangesRequest request,
                         const model::Services& services, double default_timeout_seconds) {
  CheckMaxBlocks(request.max_blocks);
  if (!std::isfinite(request.search_seconds) || request.search_seconds < 0) {
    Refuse("search_seconds is {}, but must be finite and 0 or more", request.search_seconds);
  }
  for (auto& [name, tensor] : request.samples) {
    CheckTensor(tensor, fmt::format("the sample {:?}", name));
    tensor = ToRowMajor(tensor, services.budget);
  }
  graph::Model model = ReadModel(source, services.budget);
  const double seconds = default_timeout_seconds + ExtraSecondsFor(request);
  half::Mix mix = WithinDefaultTimeout("the analysis", seconds,
                                       [&] { return Analyse(model, request, services); });
  AnalysedModel analysed{std::move(mix.result)};
  if (mix.graph) {
    model.graph = std::move(*mix.graph);
    model.functions.clear();
    half::Stamp(request, analysed.result, model.metadata);
    analysed.converted = {std::move(model), !ExternalFilesOf(source).empty()};
  }
  return analysed;
}

}  // namespace einloom
