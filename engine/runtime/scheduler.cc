#include "engine/runtime/scheduler.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/runtime/choose_layouts.h"
#include "engine/runtime/find_fusions.h"
#include "engine/runtime/list_operations.h"
#include "engine/runtime/step_builder.h"
#include "engine/runtime/workspace.h"

namespace einloom {
namespace {

// A pass may take some milliseconds, and a third of the least time of a run.
int64_t SearchesFor(const Operations& operations, const Shape& extents, const Target& target) {
  constexpr double kCyclesOfSearch = 300e3;
  double cycles = 0;
  for (const Operation& operation : operations) cycles += LeastCycles(operation, extents, target);
  return static_cast<int64_t>(std::min(100 + cycles / 3 / kCyclesOfSearch, 5000.0));
}

}  // namespace

Schedule MakeSchedule(const Expression& expr, const EinsumTree& tree, const CallLayout& call,
                      const Target& target, const CallContext& context) {
  Operations operations = ListOperations(expr, tree, call, target);
  Estimator estimator(target, context);
  const bool searches = operations.size() > 1 && HasSimdKernels(call.compute_dtype, target.isa);
  const int64_t allowance = searches ? SearchesFor(operations, expr.extents, target) : 0;
  // Layouts come first, since chunks keep them.
  estimator.Allow(allowance);
  if (searches && call.optimize_layout) ChooseLayouts(operations, expr.extents, estimator);
  // Chunks that are normalised one by one would each have an exponent of their own.
  estimator.Allow(call.keeps_exponent ? 0 : allowance);
  const std::vector<Chain> chains = FindFusions(operations, expr.extents, estimator);
  Schedule schedule{BuildSteps(operations, chains, expr.extents, target, context)};
  PlaceIntermediates(schedule, target.threads);
  if (call.keeps_exponent) schedule.normalized = call.compute_dtype;
  return schedule;
}

std::string DescribeSchedule(const Schedule& schedule, int operands) {
  std::string text;
  for (const ScheduledStep& step : schedule.steps) {
    text += fmt::format("  step {}: {}\n", step.node - operands, step.step->best().Describe());
  }
  return text;
}

}  // namespace einloom
