#include "engine/einsum/search.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "engine/einsum/anneal.h"
#include "engine/einsum/elimination_search.h"
#include "engine/einsum/exact_search.h"
#include "engine/einsum/greedy_search.h"
#include "engine/einsum/partition_search.h"
#include "engine/einsum/reconfigure.h"
#include "engine/einsum/simplify.h"
#include "engine/einsum/sweep_search.h"

namespace einloom {
namespace {

constexpr int kAlwaysExactOperands = 12;  // About a millisecond.
constexpr int kQuicklyExactOperands = 8;
constexpr double kFirstWorkPerOperand = 5e3;
constexpr double kLastTemperature = 0.025;

constexpr int64_t kTrialsPerCycle = 4;  // One that refines the best tree, and one for each kind.
// For one order. Its work grows with the cube of the edges of an intermediate, so only a network
// that is very dense runs out.
constexpr int64_t kEliminationWorkPerOperand = 200'000;
constexpr int64_t kMostEliminationWork = 1'000'000'000;

int64_t EliminationWork(const Network& network) {
  return std::min(kEliminationWorkPerOperand * std::ssize(network.operands), kMostEliminationWork);
}

void Keep(Candidate candidate, const Scorer& scorer, Candidate& best) {
  if (candidate.steps.empty()) return;
  if (best.steps.empty() || IsBetter(candidate, best, scorer)) best = std::move(candidate);
}

Steps MakeTree(StartingTree kind, const Network& network, SearchTrial& trial) {
  Random& random = trial.random;
  if (kind == StartingTree::kSweep) return SweepSearch(network, random, trial.effort);
  if (kind == StartingTree::kPartition) return PartitionSearch(network, random, trial.effort);
  if (kind == StartingTree::kElimination) {
    const EliminationOptions options{EliminationWork(network), LogUniform(random, 0.01, 1),
                                     random() % 2 == 0};
    Steps steps = EliminationSearch(network, options, random, trial.effort);
    if (!steps.empty()) return steps;
  }
  const GreedyOptions options{LogUniform(random, 0.2, 4), LogUniform(random, 0.001, 1)};
  return GreedySearch(network, options, random, trial.effort);
}

class Searcher {
 public:
  Searcher(const Network& network, const Scorer& scorer, const SearchOptions& options,
           const CallContext& context)
      : network_(network),
        scorer_(scorer),
        rounds_(options, std::ssize(network.operands), context, kFirstWorkPerOperand) {}

  Candidate Run(const Steps* start, const std::function<void(const Steps&)>& on_better) {
    const int operands = static_cast<int>(network_.operands.size());
    if (start != nullptr) Offer(*start);
    if (operands <= kAlwaysExactOperands) return RunExact();
    Random random;
    Offer(GreedySearch(network_, {}, random, rounds_.effort()));
    simplified_ = Simplify(network_);
    if (!IsSimplified() && !simplified_.absorbed.empty())
      Offer(simplified_.Expand(GreedySearch(simplified_.network, {}, random, rounds_.effort())));
    rival_ = best_;
    eliminates_ = HasSharedEdges(Core()) && OfferElimination();
    while (true) {
      if (operands <= kMostExactOperands && rounds_.Affords(ExactSearchWork(operands), Worth()))
        return RunExact();
      auto found = rounds_.Next(Worth(), [this](SearchTrial& trial) {
        return std::pair(Run(trial), IsForElimination(trial));
      });
      if (found.empty()) return std::move(best_);
      const Candidate before{.score = best_.score, .seconds = best_.seconds, .peak = best_.peak};
      for (auto& [candidate, is_eliminated] : found) {
        if (eliminates_ && !is_eliminated) Keep(candidate, scorer_, rival_);
        Keep(std::move(candidate), scorer_, best_);
      }
      if (on_better && IsBetter(best_, before, scorer_)) on_better(best_.steps);
    }
  }

 private:
  // However quick the contraction, it is worth the most effort not to have to refuse it.
  double Worth() const {
    const bool would_refuse = scorer_.objective == Objective::kSize && best_.peak > scorer_.room;
    return would_refuse ? std::numeric_limits<double>::infinity() : best_.seconds;
  }

  // Where almost nothing is left, simplifying has made all the choices, and not with care.
  bool IsSimplified() const {
    return !simplified_.absorbed.empty() && simplified_.tensors.size() > kQuicklyExactOperands;
  }

  const Network& Core() const { return IsSimplified() ? simplified_.network : network_; }

  // False if the network is too dense for it.
  bool OfferElimination() {
    Random random;
    const Steps steps =
        EliminationSearch(Core(), {EliminationWork(Core())}, random, rounds_.effort());
    if (steps.empty()) return false;
    Offer(IsSimplified() ? simplified_.Expand(steps) : steps);
    return true;
  }

  void Offer(const Steps& steps) {
    Keep(Assess(network_, steps, scorer_, rounds_.effort()), scorer_, best_);
  }

  Candidate RunExact() {
    Offer(ExactSearch(network_, scorer_, rounds_.effort()));
    return std::move(best_);
  }

  // It takes the greedy tree's turn: for a new order, and next time to refine the best tree.
  bool IsForElimination(const SearchTrial& trial) const {
    return eliminates_ && trial.number % kTrialsPerCycle == kTrialsPerCycle - 1;
  }

  Candidate Run(SearchTrial& trial) const {
    const int64_t turn = trial.number % kTrialsPerCycle;
    if (turn == 0 || (IsForElimination(trial) && trial.number / kTrialsPerCycle % 2 == 1)) {
      const Steps& start = turn == 0 && eliminates_ ? rival_.steps : best_.steps;
      return Refine(network_, scorer_, start, trial.work, LogUniform(trial.random, 0.15, 0.7),
                    trial);
    }
    const Network& core = Core();
    const auto kind =
        IsForElimination(trial) ? StartingTree::kElimination : static_cast<StartingTree>(turn - 1);
    Candidate fresh = BestOfKind(kind, core, scorer_, trial.Part(0.15), trial);
    // Only the greedy tree has nothing to lose by melting.
    const double temperature = kind == StartingTree::kGreedy ? LogUniform(trial.random, 0.7, 3)
                                                             : LogUniform(trial.random, 0.25, 1);
    const int64_t work = std::max(trial.work - trial.effort.spent(), trial.Part(0.5));
    if (!IsSimplified()) return Refine(core, scorer_, fresh.steps, work, temperature, trial);
    fresh = Refine(core, scorer_, fresh.steps, work - trial.Part(0.1), temperature, trial);
    return Refine(network_, scorer_, simplified_.Expand(fresh.steps), trial.Part(0.1), 0.1, trial);
  }

  const Network& network_;
  const Scorer& scorer_;
  Rounds rounds_;
  Simplified simplified_;
  bool eliminates_ = false;
  Candidate best_;  // It has no steps until the first tree is offered.
  // The best that owes nothing to elimination, whose trees start better but may anneal far worse.
  Candidate rival_;
};

}  // namespace

Candidate Search(const Network& network, const Scorer& scorer, const Steps* start,
                 const SearchOptions& options, const CallContext& context,
                 const std::function<void(const Steps&)>& on_better) {
  return Searcher(network, scorer, options, context).Run(start, on_better);
}

Candidate BestOfKind(StartingTree kind, const Network& network, const Scorer& scorer, int64_t work,
                     SearchTrial& trial) {
  const int64_t end = trial.effort.spent() + work;
  Candidate best;
  do {
    Keep(Assess(network, MakeTree(kind, network, trial), scorer, trial.effort), scorer, best);
  } while (trial.effort.spent() < end);
  return best;
}

Candidate Refine(const Network& network, const Scorer& scorer, const Steps& start, int64_t work,
                 double temperature, SearchTrial& trial) {
  Effort& effort = trial.effort;
  const int64_t end = effort.spent() + work;
  Candidate best = Assess(network, start, scorer, effort);
  const int operands = static_cast<int>(network.operands.size());
  Steps steps;
  if (operands <= kQuicklyExactOperands) {
    steps = ExactSearch(network, scorer, effort);
  } else {
    const AnnealOptions options{work * 7 / 8, temperature, kLastTemperature};
    steps = Anneal(network, scorer, start, options, trial.random, effort);
    if (effort.spent() < end)
      steps = Reconfigure(network, scorer, steps, end - effort.spent(), trial.random, effort);
  }
  Keep(Assess(network, steps, scorer, effort), scorer, best);
  return best;
}

}  // namespace einloom
