#include "engine/einsum/slicer.h"

#include <cmath>
#include <optional>
#include <utility>

#include "engine/einsum/search.h"
#include "engine/einsum/slices.h"

namespace einloom {
namespace {

constexpr double kFirstWorkPerOperand = 60e3;  // A trial anneals once for each cut.
constexpr size_t kCutsCompared = 3;
// With a peak this near the room, another order may fit with no further cut.
constexpr double kWithinReach = 8;
constexpr int kSpareTrees = 4;
constexpr int64_t kWorkOfSpareTree = 5'000'000;
constexpr int64_t kOperandsOfSpareTrees = 4000;  // In all, but there is always one.
constexpr double kHopelessPeak = 0x1p125;        // The most slices times the largest limit.

class Slicer {
 public:
  Slicer(const SlicedNetwork& network, const SlicingTask& task, const SearchOptions& options,
         const CallContext& context)
      : network_(network),
        task_(task),
        rounds_(options, std::ssize(task.start) + 1, context, kFirstWorkPerOperand) {}

  SlicedTree Run() {
    best_ = FirstThatFits();
    if (!Fits(best_)) return std::move(best_);
    best_ = Loosen(std::move(best_), rounds_.effort());
    for (bool improved = true;;) {
      if (improved && task_.on_better) task_.on_better(best_);
      auto found =
          rounds_.Next(best_.tree.seconds, [this](SearchTrial& trial) { return Run(trial); });
      if (found.empty()) return std::move(best_);
      improved = false;
      for (std::optional<SlicedTree>& candidate : found) {
        if (!candidate || candidate->tree.score >= best_.tree.score) continue;
        best_ = *std::move(candidate);
        improved = true;
      }
    }
  }

 private:
  bool Fits(const SlicedTree& state) const { return state.tree.peak <= task_.room; }

  SlicedTree Measure(Slicing sliced, const Steps& steps, Effort& effort) const {
    const auto [network, scorer] = network_.Under(sliced);
    effort.Spend(60 * std::ssize(steps));
    return {std::move(sliced), Assess(network, steps, scorer, effort)};
  }

  // Neither the trees nor the cuts depend on the room, so the least peak on the way is a limit that
  // can be met.
  SlicedTree FirstThatFits() {
    SlicedTree least = CutPlainly(task_.sliced, task_.start);
    if (Fits(least) || !task_.may_reorder || least.tree.peak > kHopelessPeak) return least;
    // In a sweep no label lasts long, so no cut helps much. A partition's labels last.
    const auto [network, scorer] = network_.Under({});
    SearchTrial trial{.random = Random(), .effort = rounds_.effort()};
    const int64_t spares =
        std::clamp<int64_t>(kOperandsOfSpareTrees / std::ssize(task_.start), 1, kSpareTrees);
    for (int i = 0; i < spares && !Fits(least); ++i) {
      const Steps start =
          BestOfKind(StartingTree::kPartition, network, scorer, kWorkOfSpareTree, trial).steps;
      SlicedTree found =
          CutPlainly({}, Refine(network, scorer, start, kWorkOfSpareTree, 0.1, trial).steps);
      if (found.tree.peak < least.tree.peak) least = std::move(found);
    }
    return least;
  }

  SlicedTree CutPlainly(Slicing sliced, const Steps& steps) {
    SlicedTree least;
    while (true) {
      const SlicedNetwork::OneView view = network_.Under(sliced);
      const SearchTree tree = MakeSearchTree(view.network, steps);
      for (const SearchNode& node : tree.nodes)
        rounds_.effort().Spend(200 + (12 * std::ssize(node.edges)));
      Candidate candidate = Evaluate(tree, view.scorer);
      if (least.tree.steps.empty() || candidate.peak < least.tree.peak)
        least = {sliced, std::move(candidate)};
      if (Fits(least) || least.tree.peak > kHopelessPeak) return least;
      auto options = network_.Options(sliced, view, tree, 1, nullptr);
      if (options.empty()) return least;
      sliced = std::move(options.front().sliced);
    }
  }

  // False if there is nothing left to cut.
  bool CutOnce(SlicedTree& state, SearchTrial& trial) const {
    const SlicedNetwork::OneView view = network_.Under(state.sliced);
    const SearchTree tree = MakeSearchTree(view.network, state.tree.steps);
    trial.effort.Spend(600 * std::ssize(state.tree.steps));
    std::optional<SlicedTree> chosen;
    double most = 0;
    // Far from the goal, the work is better spent on annealing.
    const size_t compared = state.tree.peak > 2 * kWithinReach * task_.room ? 1 : kCutsCompared;
    for (auto& option : network_.Options(state.sliced, view, tree, compared, &trial.random)) {
      SlicedTree cut = Measure(std::move(option.sliced), state.tree.steps, trial.effort);
      const double merit = Merit(option.gain, std::log(cut.tree.score / state.tree.score));
      if (chosen && merit <= most) continue;
      most = merit;
      chosen = std::move(cut);
    }
    if (!chosen) return false;
    state = *std::move(chosen);
    return true;
  }

  // A better tree for the same slices, or one that comes nearer to fitting `room`.
  SlicedTree Reorder(SlicedTree state, double room, int64_t work, SearchTrial& trial) const {
    if (!task_.may_reorder) return state;
    auto [network, scorer] = network_.Under(state.sliced);
    // A step's score can't see the intermediates that wait for later steps, so leave some room.
    scorer.room = room * (trial.random() % 2 == 0 ? 1 : 0.8);
    const Steps steps =
        Refine(network, scorer, state.tree.steps, work, LogUniform(trial.random, 0.2, 1), trial)
            .steps;
    SlicedTree found = Measure(state.sliced, steps, trial.effort);
    scorer.room = room;
    return IsBetter(found.tree, state.tree, scorer) ? found : state;
  }

  // Makes each block as large as will fit, and drops the cuts that later ones have made needless.
  SlicedTree Loosen(SlicedTree state, Effort& effort) const {
    for (size_t index = state.sliced.size(); index-- > 0;) {
      const int64_t extent = network_.extent(state.sliced[index].label);
      const Slicing tight = state.sliced;
      int64_t too_few = 0;
      for (int64_t enough = BlockCount(extent, tight[index].block); enough - too_few > 1;) {
        const int64_t blocks = too_few + ((enough - too_few) / 2);
        Slicing loose = tight;
        loose[index].block = BlockCount(extent, blocks);
        if (blocks == 1) loose.erase(loose.begin() + static_cast<ptrdiff_t>(index));
        const bool is_allowed = network_.Allows(loose);
        SlicedTree found = Measure(std::move(loose), state.tree.steps, effort);
        (Fits(found) ? enough : too_few) = blocks;
        if (Fits(found) && is_allowed && found.tree.score <= state.tree.score)
          state = std::move(found);
      }
    }
    return state;
  }

  SlicedTree Fresh(Slicing sliced, StartingTree kind, SearchTrial& trial) const {
    const auto [network, scorer] = network_.Under(sliced);
    const Candidate start = BestOfKind(kind, network, scorer, trial.Part(0.1), trial);
    const double temperature = LogUniform(trial.random, 0.2, 1.2);
    return {std::move(sliced),
            Refine(network, scorer, start.steps, trial.Part(0.1), temperature, trial)};
  }

  // In turn: the best plan less some cuts, a partition, a new tree for the best plan's cuts, and
  // the task's own tree.
  SlicedTree StartOf(SearchTrial& trial) const {
    const int64_t turn = trial.number % 4;
    if (turn == 1 && task_.may_reorder) return Fresh({}, StartingTree::kPartition, trial);
    if (turn == 3 && trial.number % 8 == 3) return Measure({}, task_.start, trial.effort);
    Slicing sliced = best_.sliced;
    for (uint64_t count = trial.random() % (3 + (sliced.size() / 4)); count > 0 && !sliced.empty();
         --count)
      sliced.erase(sliced.begin() + static_cast<ptrdiff_t>(trial.random() % sliced.size()));
    if (turn == 2 && task_.may_reorder)
      return Fresh(std::move(sliced), static_cast<StartingTree>(trial.random() % 3), trial);
    return Measure(std::move(sliced), best_.tree.steps, trial.effort);
  }

  std::optional<SlicedTree> Run(SearchTrial& trial) const {
    SlicedTree state = StartOf(trial);
    const double cuts =
        std::clamp(std::log2(state.tree.peak / std::max(task_.room, 1.0)), 0.0, 62.0);
    const int64_t work = trial.Part(0.9 / ((1.5 * cuts) + 5));
    std::optional<SlicedTree> best;
    const auto offer = [&](SlicedTree found) {
      if (Fits(found) && (!best || found.tree.score < best->tree.score)) best = std::move(found);
    };
    while (!Fits(state)) {
      if (state.tree.peak <= kWithinReach * task_.room)
        offer(Reorder(state, task_.room, work, trial));
      if (!CutOnce(state, trial)) return best;
      // Letting the peak grow back any further would undo more than the cut.
      const double room = Fits(state) ? task_.room : 2 * state.tree.peak;
      state = Reorder(std::move(state), room, work, trial);
    }
    offer(std::move(state));
    if (!best) return best;
    return Reorder(Loosen(*std::move(best), trial.effort), task_.room, 2 * work, trial);
  }

  const SlicedNetwork& network_;
  const SlicingTask& task_;
  Rounds rounds_;
  SlicedTree best_;
};

}  // namespace

SlicedTree SliceToFit(const SlicedNetwork& network, const SlicingTask& task,
                      const SearchOptions& options, const CallContext& context) {
  return Slicer(network, task, options, context).Run();
}

SlicedPlan SliceFurther(const Expression& expr, const Plan& plan, const Staging& staging,
                        const Scorer& scorer, int threads, const CallContext& context) {
  // A lone operand needs a step to be in: its product with a scalar.
  const bool is_alone = expr.inputs.size() == 1;
  Expression paired = expr;
  if (is_alone) paired.inputs.emplace_back();
  const auto operands = static_cast<int>(paired.inputs.size());
  const SlicedNetwork network(paired, plan.sliced, std::vector(operands, kByCall), staging, scorer);
  const SlicingTask task{.room = scorer.room,
                         .start = is_alone ? Steps{{0, 1}} : StepsOfPath(plan.path, operands),
                         .may_reorder = false};
  const SlicedTree found = SliceToFit(network, task, {.share = 0.25, .threads = threads}, context);
  SlicedPlan result{plan, found.tree.peak};
  if (operands > 2) result.plan.path = PathOfSteps(found.tree.steps);
  result.plan.sliced.insert(result.plan.sliced.end(), found.sliced.begin(), found.sliced.end());
  return result;
}

}  // namespace einloom
