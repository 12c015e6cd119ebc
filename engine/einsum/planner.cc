#include "engine/einsum/planner.h"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <string_view>
#include <utility>

#include "engine/core/error.h"
#include "engine/einsum/cost.h"
#include "engine/einsum/network.h"
#include "engine/einsum/path.h"
#include "engine/einsum/search.h"
#include "engine/einsum/tree.h"

namespace einloom {
namespace {

void RequireFit(double bytes, const PlanOptions& options, std::string_view subject) {
  if (FitsMemoryLimit(bytes, options)) return;
  throw Error(ErrorCode::kResourceExhausted,
              fmt::format("einsum: {} {} ({:.15g} bytes), but the memory limit is {}", subject,
                          FormatBytes(bytes), bytes,
                          FormatBytes(static_cast<double>(options.memory_limit_bytes))));
}

// Runs the several searches that one plan may need, under one progress bar and one clock.
class Planner {
 public:
  Planner(const Expression& expr, DType dtype, const PlanOptions& options,
          const CallContext& context)
      : options_(options),
        context_(context),
        network_(MakeNetwork(expr, options.minimize != Objective::kFlops)),
        scorer_{options.minimize, TimeModel(dtype)} {
    if (!FitsMemoryLimit(kHugeCount, options)) {
      room_ = (static_cast<double>(options.memory_limit_bytes) - FixedBytes(expr, dtype)) /
              static_cast<double>(WorkingElementSize(dtype));
    }
  }

  // If nothing fits, returns the order with the least peak.
  Steps Run(const Steps* known, double share) {
    share_ = share;
    if (options_.minimize == Objective::kSize) scorer_.room = room_;
    Candidate best = SearchPart(scorer_, known, 1);
    if (options_.minimize == Objective::kSize) {
      // Many trees may share the least peak, so look for a fast one among them.
      return FastestWithin(best.peak, Objective::kTime, best.steps);
    }
    if (best.peak <= room_) return std::move(best.steps);
    best = SearchPart({Objective::kSize, scorer_.time, room_}, &best.steps, 0.5);
    return FastestWithin(room_, options_.minimize, best.steps);
  }

 private:
  Steps FastestWithin(double room, Objective objective, const Steps& start) {
    const Scorer scorer{objective, scorer_.time, room};
    Candidate best = Evaluate(MakeSearchTree(network_, start), scorer);
    // A step's score can't see the intermediates that wait for later steps, so leave some room.
    for (const double part : {1.0, 0.6}) {
      Candidate found = SearchPart({objective, scorer_.time, room * part}, &best.steps, 0.25);
      found = Evaluate(MakeSearchTree(network_, found.steps), scorer);
      if (IsBetter(found, best, scorer)) best = std::move(found);
    }
    return std::move(best.steps);
  }

  Candidate SearchPart(const Scorer& scorer, const Steps* start, double share) {
    CallContext context{context_.deadline, context_.is_cancelled};
    if (context_.on_progress) {
      context.on_progress = [this](std::string_view stage, double fraction) {
        progress_ = std::max(progress_, fraction);
        context_.ReportProgress(stage, progress_);
      };
    }
    return Search(network_, scorer, {share * share_, share * options_.search_seconds, start},
                  context);
  }

  const PlanOptions& options_;
  const CallContext& context_;
  Network network_;
  Scorer scorer_;
  double room_ = std::numeric_limits<double>::infinity();
  double share_ = 1;
  double progress_ = 0;
};

// The einsum that takes these nodes of `tree` to the node `top`.
Expression Subexpression(const Expression& expr, const EinsumTree& tree,
                         const std::vector<int>& inputs, int top) {
  Labels used;
  for (const int input : inputs) {
    used.insert(used.end(), tree.nodes[input].labels.begin(), tree.nodes[input].labels.end());
  }
  std::ranges::sort(used);
  used.erase(std::unique(used.begin(), used.end()), used.end());
  const auto renumbered = [&](int node) {
    Labels labels = tree.nodes[node].labels;
    for (Label& label : labels) {
      label = static_cast<Label>(std::ranges::lower_bound(used, label) - used.begin());
    }
    return labels;
  };
  Expression part{.output = renumbered(top), .extents = ShapeOf(expr, used)};
  for (const int input : inputs) part.inputs.push_back(renumbered(input));
  return part;
}

// Keeps every product that the path names, and searches only within steps of three or more.
Plan FollowPath(const Expression& expr, DType dtype, const Path& path, Objective objective,
                const CallContext& context) {
  const int operands = static_cast<int>(expr.inputs.size());
  Steps steps = StepsOfPath(path, operands);
  EinsumTree tree;
  int first = 0;  // Of the pairs that the current step of the path was split into.
  for (const std::vector<int>& positions : path) {
    const int pairs = static_cast<int>(positions.size()) - 1;
    if (pairs > 1) {
      context.ThrowIfStopped();
      if (tree.nodes.empty()) tree = BuildTree(expr, {path});
      std::vector<int> tensors = {steps[first].left};
      for (int i = 0; i < pairs; ++i) tensors.push_back(steps[first + i].right);
      const Expression part = Subexpression(expr, tree, tensors, operands + first + pairs - 1);
      const PlanOptions options{.minimize = objective};
      const Steps order = Planner(part, dtype, options, context)
                              .Run(nullptr, static_cast<double>(pairs) / (operands - 1));
      for (int i = 0; i < pairs; ++i) {
        steps[first + i] = {tensors[order[i].left], tensors[order[i].right]};
        tensors.push_back(operands + first + i);
      }
    }
    first += pairs;
  }
  return {PathOfSteps(steps)};
}

}  // namespace

void CheckPlanOptions(const PlanOptions& options) {
  if (options.memory_limit_bytes < 0) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("einsum: the memory limit of {} bytes is negative",
                            options.memory_limit_bytes));
  }
  if (!std::isfinite(options.search_seconds) || options.search_seconds < 0) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("einsum: can't search for {} seconds; give a finite time, 0 or more",
                            options.search_seconds));
  }
}

bool FitsMemoryLimit(double peak_bytes, const PlanOptions& options) {
  const int64_t limit = options.memory_limit_bytes;
  return limit == 0 || limit == kNoMemoryLimit || peak_bytes <= static_cast<double>(limit);
}

Plan PlanContraction(const Expression& expr, DType dtype, const PlanOptions& options,
                     const CallContext& context, const Plan* known) {
  CheckPlanOptions(options);
  context.ThrowIfStopped();
  RequireFit(FixedBytes(expr, dtype), options,
             WorkingType(dtype) == dtype
                 ? "the operands and the result alone need"
                 : "the operands and the result, with their float32 copies, need");
  const int operands = static_cast<int>(expr.inputs.size());
  if (options.path) {
    Plan plan = FollowPath(expr, dtype, *options.path, options.minimize, context);
    RequireFit(PeakBytes(expr, plan, dtype), options, "the given path needs");
    return plan;
  }
  if (operands <= 2) return {operands == 1 ? Path{{0}} : Path{{0, 1}}};
  const Steps start = known != nullptr ? StepsOfPath(known->path, operands) : Steps();
  Planner planner(expr, dtype, options, context);
  Plan plan{PathOfSteps(planner.Run(known != nullptr ? &start : nullptr, 1))};
  RequireFit(PeakBytes(expr, plan, dtype), options, "the order with the least peak found needs");
  return plan;
}

}  // namespace einloom
