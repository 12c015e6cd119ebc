#include "engine/einsum/search.h"

#include <chrono>
#include <cmath>
#include <utility>

#include "engine/einsum/effort.h"
#include "engine/einsum/exact_search.h"
#include "engine/einsum/greedy_search.h"
#include "engine/einsum/local_search.h"

namespace einloom {
namespace {

constexpr int kAlwaysExactOperands = 12;  // About a millisecond.
// A plan is stored and its contraction is usually repeated, so it is worth several runs.
constexpr double kSearchPerContraction = 20;
constexpr double kLeastSeconds = 0.002;
constexpr double kMostSeconds = 1;
// Tuned on the `network` benchmarks.
constexpr int64_t kFirstRoundWork = 1'000'000;
constexpr double kGreedyShare = 0.15;
constexpr double kAnnealShare = 0.7;
constexpr double kReconfigureShare = 0.15;

double LogUniform(Random& random, double low, double high) {
  return low * std::pow(high / low, Uniform(random));
}

class Searcher {
 public:
  Searcher(const Network& network, const Scorer& scorer, const SearchOptions& options,
           const CallContext& context)
      : network_(network), scorer_(scorer), options_(options), context_(context), effort_([this] {
          Poll();
        }) {}

  Candidate Run() {
    const int operands = static_cast<int>(network_.operands.size());
    if (options_.start != nullptr) Offer(MakeSearchTree(network_, *options_.start));
    if (operands <= kAlwaysExactOperands) return RunExact();

    Random random;  // With its default seed, so that plans can be repeated.
    Offer(MakeSearchTree(network_, GreedySearch(network_, {}, random, effort_)));
    // Rounds double, so that little is spent before a better tree shows that little is needed.
    int64_t round = std::max(kFirstRoundWork, effort_.spent());
    for (; WorkLeft() > round / 8; round *= 2) {
      if (operands <= kMostExactOperands && ExactSearchWork(operands) < WorkLeft()) {
        return RunExact();
      }
      round = std::min(round, WorkLeft());
      RunRound(static_cast<double>(round), random);
    }
    // Another seed, or asking for more twice would repeat the first answer.
    random.seed(start_.time_since_epoch().count());
    while (Elapsed() < options_.seconds * 0.98) {
      if (operands <= kMostExactOperands) return RunExact();
      const double seconds = std::min((options_.seconds - Elapsed()) / 2, Elapsed());
      const double pace = static_cast<double>(effort_.spent()) / Elapsed();
      RunRound(std::max(seconds * pace, static_cast<double>(kFirstRoundWork)), random);
    }
    return std::move(best_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  double Elapsed() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  double Budget() const {
    // However quick the contraction, it is worth the most effort not to have to refuse it.
    const bool would_refuse = scorer_.objective == Objective::kSize && best_.peak > scorer_.room;
    const double worth =
        best_.steps.empty() || would_refuse ? kMostSeconds : best_.seconds * kSearchPerContraction;
    return std::clamp(worth, kLeastSeconds, kMostSeconds) * options_.share * kWorkPerSecond;
  }

  int64_t WorkLeft() const { return static_cast<int64_t>(Budget()) - effort_.spent(); }

  void Poll() const {
    context_.ThrowIfStopped();
    double fraction = std::min(static_cast<double>(effort_.spent()) / Budget(), 1.0);
    if (options_.seconds > 0) fraction = std::min(fraction, Elapsed() / options_.seconds);
    context_.ReportProgress("planning", fraction);
  }

  void Keep(Candidate candidate, Candidate& best) const {
    if (best.steps.empty() || IsBetter(candidate, best, scorer_)) best = std::move(candidate);
  }

  Candidate Assess(const SearchTree& tree) {
    effort_.Spend(150 * std::ssize(tree.nodes));
    return Evaluate(tree, scorer_);
  }

  void Offer(const SearchTree& tree) { Keep(Assess(tree), best_); }

  Candidate RunExact() {
    Offer(MakeSearchTree(network_, ExactSearch(network_, scorer_, effort_)));
    return std::move(best_);
  }

  void RunRound(double work, Random& random) {
    const auto part = [work](double share) { return static_cast<int64_t>(work * share); };
    Candidate fresh;
    const int64_t end = effort_.spent() + part(kGreedyShare);
    do {
      const GreedyOptions options{LogUniform(random, 0.2, 4), LogUniform(random, 0.001, 1)};
      Keep(Assess(MakeSearchTree(network_, GreedySearch(network_, options, random, effort_))),
           fresh);
    } while (effort_.spent() < end);
    Keep(fresh, best_);
    // A new tree may lie in a better valley; the best one is already deep in its own.
    for (const Candidate* start : {&fresh, &best_}) {
      SearchTree tree = MakeSearchTree(network_, start->steps);
      const double temperature = LogUniform(random, 0.1, 1);
      Anneal(network_, scorer_, {part(kAnnealShare / 2), temperature}, tree, random, effort_);
      Reconfigure(network_, scorer_, part(kReconfigureShare / 2), tree, random, effort_);
      Offer(tree);
    }
  }

  const Network& network_;
  const Scorer& scorer_;
  const SearchOptions& options_;
  const CallContext& context_;
  Clock::time_point start_ = Clock::now();
  Effort effort_;
  Candidate best_;  // It has no steps until the first tree is offered.
};

}  // namespace

bool IsBetter(const Candidate& first, const Candidate& second, const Scorer& scorer) {
  const auto rank = [&](const Candidate& candidate) {
    if (scorer.objective == Objective::kSize) return std::pair(candidate.peak, candidate.seconds);
    return std::pair(std::max(candidate.peak, scorer.room), candidate.score);
  };
  return rank(first) < rank(second);
}

Candidate Search(const Network& network, const Scorer& scorer, const SearchOptions& options,
                 const CallContext& context) {
  return Searcher(network, scorer, options, context).Run();
}

}  // namespace einloom
