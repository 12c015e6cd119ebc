#include "engine/einsum/planner.h"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <mutex>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/refuse.h"
#include "engine/einsum/cost.h"
#include "engine/einsum/network.h"
#include "engine/einsum/path.h"
#include "engine/einsum/search.h"
#include "engine/einsum/slicer.h"
#include "engine/einsum/slices.h"
#include "engine/einsum/tree.h"

namespace einloom {
namespace {

void RequireFit(double bytes, const PlanOptions& options, std::string_view subject,
                std::string_view more = "") {
  if (FitsMemoryLimit(bytes, options)) return;
  bytes += options.extra_bytes;
  const std::string needed = FormatBytes(bytes);
  std::string limit = FormatBytes(static_cast<double>(options.memory_limit_bytes));
  if (limit == needed) limit = fmt::format("{} bytes", options.memory_limit_bytes);
  throw Error(ErrorCode::kResourceExhausted,
              fmt::format("einsum: {} {} ({:.{}g} bytes), but the memory limit is {}{}", subject,
                          needed, bytes, bytes < 0x1p63 ? 19 : 3, limit, more));
}

// In elements, for the intermediates.
double RoomOf(const Expression& expr, DType dtype, const PlanOptions& options) {
  if (FitsMemoryLimit(kHugeCount, options)) return std::numeric_limits<double>::infinity();
  return (static_cast<double>(options.memory_limit_bytes) - options.extra_bytes -
          FixedBytes(expr, dtype)) /
         static_cast<double>(WorkingElementSize(dtype));
}

bool MaySlice(const Expression& expr, const PlanOptions& options) {
  return options.may_slice && std::ranges::count(expr.extents, 0) == 0;
}

bool Fits(const Expression& expr, DType dtype, const Plan& plan, const PlanOptions& options) {
  return FitsMemoryLimit(kHugeCount, options) ||
         FitsMemoryLimit(PeakBytes(expr, plan, dtype), options);
}

Objective SpeedObjective(const PlanOptions& options) {
  return options.minimize == Objective::kSize ? Objective::kTime : options.minimize;
}

Staging StagingOf(const Expression& expr, DType dtype) {
  return {.copies = std::vector(expr.inputs.size(), WorkingType(dtype) != dtype)};
}

[[noreturn]] void RefuseOption(const std::string& fault) { Refuse("einsum: " + fault); }

// Runs the several searches that one plan may need, under one progress bar.
class Planner {
 public:
  Planner(const Expression& expr, DType dtype, const PlanOptions& options,
          const CallContext& context, const PlanningAids& aids, double share = 1)
      : expr_(expr),
        dtype_(dtype),
        options_(options),
        context_(context),
        aids_(aids),
        share_(share),
        network_(MakeNetwork(expr, options.minimize != Objective::kFlops)),
        scorer_{options.minimize, TimeModel(dtype)},
        room_(RoomOf(expr, dtype, options)) {
    for (const int position : options.constants) network_.varies[position] = 0;
  }

  // If nothing fits, returns the plan with the least peak.
  Plan Run() {
    Steps known;
    if (aids_.known != nullptr) {
      known = StepsOfPath(aids_.known->path, static_cast<int>(expr_.inputs.size()));
      if (MaySlice(expr_, options_) && !Fits(known))
        return Slice({.start = std::move(known), .sliced = aids_.known->sliced});
    }
    Candidate best = BestOrder(known.empty() ? nullptr : &known);
    if (Fits(best.steps)) return {PathOfSteps(best.steps)};
    if (MaySlice(expr_, options_)) return Slice({.start = std::move(best.steps)});
    best = SearchPart({Objective::kSize, scorer_.time, room_}, &best.steps, 0.5);
    return {PathOfSteps(FastestWithin(room_, best.steps).steps)};
  }

 private:
  bool Fits(const Steps& steps) const {
    return std::isinf(room_) || einloom::Fits(expr_, dtype_, {PathOfSteps(steps)}, options_);
  }

  Candidate Measure(const Steps& steps, const Scorer& scorer) const {
    return Evaluate(MakeSearchTree(network_, steps), scorer);
  }

  Candidate BestOrder(const Steps* start) {
    if (options_.minimize != Objective::kSize) return SearchPart(scorer_, start, 1);
    // Many trees may share the least peak, so look for a fast one among them.
    const Candidate least = SearchPart(scorer_, start, 0.7);
    return FastestWithin(least.peak, least.steps, 0.15);
  }

  Candidate FastestWithin(double room, const Steps& start, double share = 0.25) {
    const Scorer scorer{SpeedObjective(options_), scorer_.time, room};
    Candidate best = Measure(start, scorer);
    // A step's score can't see the intermediates that wait for later steps, so leave some room.
    for (const double part : {1.0, 0.6}) {
      const Scorer tighter{scorer.objective, scorer.time, room * part};
      Candidate found = Measure(SearchPart(tighter, &best.steps, share).steps, scorer);
      if (IsBetter(found, best, scorer)) best = std::move(found);
    }
    return best;
  }

  Plan Slice(SlicingTask task) {
    const auto plan_of = [](const SlicedTree& found) {
      return Plan{PathOfSteps(found.tree.steps), found.sliced};
    };
    task.room = room_;
    if (aids_.on_better)
      task.on_better = [&](const SlicedTree& found) { aids_.on_better(plan_of(found)); };
    const SlicedNetwork network(expr_, {}, network_.varies, StagingOf(expr_, dtype_),
                                {SpeedObjective(options_), scorer_.time});
    return plan_of(SliceToFit(network, task, OptionsOfPart(1), ContextOfPart(1)));
  }

  Candidate SearchPart(const Scorer& scorer, const Steps* start, double share) {
    std::function<void(const Steps&)> on_better;
    if (aids_.on_better && scorer.objective == options_.minimize && std::isinf(room_))
      on_better = [this](const Steps& steps) { aids_.on_better({PathOfSteps(steps)}); };
    return Search(network_, scorer, start, OptionsOfPart(share), ContextOfPart(share), on_better);
  }

  SearchOptions OptionsOfPart(double share) const {
    return {share * share_, share * options_.search_seconds, options_.search_trials, options_.seed,
            aids_.threads};
  }

  CallContext ContextOfPart(double share) {
    CallContext context{context_.deadline, context_.is_cancelled};
    const double before = std::exchange(shares_begun_, shares_begun_ + share);
    if (!context_.on_progress) return context;
    context.on_progress = [this, before, share](std::string_view stage, double fraction) {
      const std::lock_guard lock(progress_mutex_);
      progress_ = std::clamp(before + (share * fraction), progress_, 1.0);
      context_.ReportProgress(stage, progress_);
    };
    return context;
  }

  const Expression& expr_;
  DType dtype_;
  const PlanOptions& options_;
  const CallContext& context_;
  const PlanningAids& aids_;
  double share_;
  Network network_;
  Scorer scorer_;
  double room_;
  double shares_begun_ = 0;
  std::mutex progress_mutex_;  // Guards `progress_`, and keeps reports in order.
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
      const double share = static_cast<double>(pairs) / (operands - 1);
      const Steps order =
          StepsOfPath(Planner(part, dtype, options, context, {}, share).Run().path, pairs + 1);
      for (int i = 0; i < pairs; ++i) {
        steps[first + i] = {tensors[order[i].left], tensors[order[i].right]};
        tensors.push_back(operands + first + i);
      }
    }
    first += pairs;
  }
  return {PathOfSteps(steps)};
}

// Keeps the plan's steps, and slices more labels if it doesn't fit. It may still not.
Plan SliceIfNeeded(const Expression& expr, DType dtype, Plan plan, const PlanOptions& options,
                   const CallContext& context, int threads) {
  if (Fits(expr, dtype, plan, options) || !MaySlice(expr, options)) return plan;
  const Scorer scorer{SpeedObjective(options), TimeModel(dtype), RoomOf(expr, dtype, options)};
  return SliceFurther(expr, plan, StagingOf(expr, dtype), scorer, threads, context).plan;
}

// Searches from the caller's plan, whose sliced labels stay. The result is no worse than following
// that plan would be.
Plan ImproveOn(const Expression& expr, DType dtype, const Plan& given, const PlanOptions& options,
               const CallContext& context, int threads) {
  const Plan start{given.path};
  const PlanningAids aids{threads, &start};
  Plan found;
  if (given.sliced.empty()) {
    found = Planner(expr, dtype, options, context, aids).Run();
  } else {
    Expression slice = expr;
    slice.extents = OneSlice({.extents = expr.extents}, given.sliced).extents;
    PlanOptions unlimited = options;
    unlimited.memory_limit_bytes = 0;
    found = {Planner(slice, dtype, unlimited, context, aids).Run().path, given.sliced};
  }
  // The search's progress has reached its end, and must not start again.
  const CallContext silent{context.deadline, context.is_cancelled};
  if (!given.sliced.empty()) found = SliceIfNeeded(expr, dtype, found, options, silent, threads);
  Plan followed = SliceIfNeeded(expr, dtype, given, options, silent, threads);
  // Without slices the search has compared the two already, and with regard to constants.
  if (followed.sliced.empty() && found.sliced.empty() && Fits(expr, dtype, found, options))
    return found;
  const auto rank = [&](const Plan& plan) {
    const TreeCost cost = CostOf(expr, BuildTree(expr, plan), dtype, plan.sliced);
    const bool by_peak =
        options.minimize == Objective::kSize && FitsMemoryLimit(kHugeCount, options);
    return std::pair(FitsMemoryLimit(cost.peak_bytes, options) && !by_peak ? 0 : cost.peak_bytes,
                     options.minimize == Objective::kFlops ? cost.multiply_adds : cost.seconds);
  };
  return rank(found) < rank(followed) ? found : followed;
}

}  // namespace

void CheckPlanOptions(const Expression& expr, const PlanOptions& options) {
  if (options.memory_limit_bytes < 0)
    RefuseOption(
        fmt::format("the memory limit of {} bytes is negative", options.memory_limit_bytes));
  if (!std::isfinite(options.search_seconds) || options.search_seconds < 0) {
    RefuseOption(fmt::format("can't search for {} seconds; give a finite time, 0 or more",
                             options.search_seconds));
  }
  if (options.search_trials < 0)
    RefuseOption(fmt::format("can't make {} trials; give 0 or more", options.search_trials));
  if (options.search_trials > 0 && options.search_seconds > 0)
    RefuseOption("give the search a number of seconds or a number of trials, but not both");
  if (!options.sliced.empty() && !options.path)
    RefuseOption("sliced labels belong to one order of contraction, so give the path too");
  if (!options.sliced.empty() && !options.may_slice)
    RefuseOption("a sliced plan can't be given in this form; leave out the sliced labels");
  for (const int position : options.constants) {
    if (position >= 0 && position < std::ssize(expr.inputs)) continue;
    RefuseOption(fmt::format("operand {} is said to be constant, but the operands are 0 to {}",
                             position, expr.inputs.size() - 1));
  }
}

bool FitsMemoryLimit(double peak_bytes, const PlanOptions& options) {
  const int64_t limit = options.memory_limit_bytes;
  return limit == 0 || limit == kNoMemoryLimit ||
         peak_bytes + options.extra_bytes <= static_cast<double>(limit);
}

bool RefusesAtOnce(const Expression& expr, DType dtype, const PlanOptions& options) {
  const double fixed = FixedBytes(expr, dtype);
  return !FitsMemoryLimit(fixed, options) &&
         ((expr.inputs.size() <= 2 && WorkingType(dtype) == dtype) || !options.may_slice ||
          fixed > 0x1p62);
}

Plan PlanContraction(const Expression& expr, DType dtype, const PlanOptions& options,
                     const CallContext& context, const PlanningAids& aids) {
  CheckPlanOptions(expr, options);
  context.ThrowIfStopped();
  const double fixed = FixedBytes(expr, dtype);
  const char* const alone = WorkingType(dtype) == dtype && options.extra_bytes <= 0
                                ? "the operands and the result alone need"
                                : "the operands and the result, with its working copy, need";
  if (RefusesAtOnce(expr, dtype, options)) RequireFit(fixed, options, alone);
  Plan plan{expr.inputs.size() == 1 ? Path{{0}} : Path{{0, 1}}};
  if (options.path) {
    plan = FollowPath(expr, dtype, *options.path, options.minimize, context);
    plan.sliced = ResolveSlicing(expr, options.sliced);
  }
  const bool searches = expr.inputs.size() > 2 &&
                        (!options.path || options.search_seconds > 0 || options.search_trials > 0);
  if (!searches) {
    plan = SliceIfNeeded(expr, dtype, std::move(plan), options, context, aids.threads);
  } else if (options.path) {
    plan = ImproveOn(expr, dtype, plan, options, context, aids.threads);
  } else {
    plan = Planner(expr, dtype, options, context, aids).Run();
  }
  if (Fits(expr, dtype, plan, options)) return plan;
  std::string subject = options.path && !searches ? "the given path needs"
                                                  : "the order with the least peak found needs";
  if (options.may_slice) subject = "even sliced, the contraction needs";
  if (!FitsMemoryLimit(fixed, options))
    subject = fmt::format("{} {}; {}", alone, FormatBytes(fixed + options.extra_bytes), subject);
  const auto slices = static_cast<double>(SliceCount(expr, plan.sliced));
  RequireFit(
      PeakBytes(expr, plan, dtype), options, subject,
      slices > 1e4
          ? fmt::format("; that takes {:.2g} slices, and more memory takes far fewer", slices)
          : "");
  return plan;
}

}  // namespace einloom
