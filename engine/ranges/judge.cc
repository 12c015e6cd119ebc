#include <chrono>

#include "engine/model/wiring.h"
#include "engine/ranges/findings.h"
#include "engine/ranges/problem.h"
#include "engine/ranges/sizes/search_sizes.h"

namespace einloom::ranges {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::vector<TensorRange> ListTensors(const Subject& subject) {
  std::vector<TensorRange> tensors;
  const auto list = [&](const std::string& name, const std::string& node) {
    const auto found = subject.bounds.tensors.find(name);
    if (name.empty() || found == subject.bounds.tensors.end()) return;
    const TensorBounds& it = found->second;
    tensors.push_back({name, node, it.dtype, RangeOf(it.hull), it.constant});
  };
  for (const Assumption& input : subject.problem.inputs) list(input.range.name, "");
  for (const size_t position : subject.flow.order()) {
    const graph::Node& node = subject.problem.graph.nodes[position];
    const std::string name = model::SiteOf(node)->name;
    for (const std::string& output : node.outputs) list(output, name);
  }
  return tensors;
}

}  // namespace

RangesReport Judge(const Problem& problem, double search_seconds, const std::vector<Feed>& hints,
                   const model::Services& services, std::vector<Feed>* witnesses) {
  RangesReport report{
      .verdict = Verdict::kSafe, .assumptions = problem.inputs, .dim_ranges = problem.dim_ranges};
  Clock::time_point start = Clock::now();
  const bool ranged = !problem.dim_ranges.empty();
  SizedBounds sized = ranged ? BoundSizes(problem, Effort::kThorough, services)
                             : SizedBounds{BoundProblem(problem, services)};
  const GraphBounds& bounds = sized.bounds;
  report.bounds_seconds = SecondsSince(start);
  const Dataflow flow(problem.graph);
  const Subject subject{problem, bounds, flow, services};
  report.tensors = ListTensors(subject);
  if (bounds.suspects.empty()) return report;

  start = Clock::now();
  auto [confirmed, sizes] =
      ranged ? SearchAtSizes(problem, sized, search_seconds, hints, services)
             : ConfirmedAtSizes{SearchForWitnesses(subject, search_seconds, hints)};
  report.search_seconds = SecondsSince(start);
  report.verdict = confirmed.failures.empty() ? Verdict::kUnknown : Verdict::kDefect;
  report.findings = ListFindings(subject, confirmed);
  if (!sizes.empty()) report.findings[0].reason += " with " + SizesText(sizes);
  if (witnesses != nullptr)
    witnesses->insert(witnesses->end(), confirmed.feeds.begin(), confirmed.feeds.end());
  report.witness = std::move(confirmed.witness);
  return report;
}

}  // namespace einloom::ranges
