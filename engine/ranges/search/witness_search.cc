#include "engine/ranges/search/witness_search.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "engine/core/error.h"
#include "engine/ranges/search/elements.h"
#include "engine/ranges/suspect_kinds.h"

namespace einloom::ranges {
namespace {

// In units of Probe::cost. Tuned: a small model takes some tenths of a second, and a large one,
// whose suspects are worth more, some seconds.
constexpr double kComputedEffort = 6e7;
constexpr double kCompiledEffort = 4e8;
constexpr double kFewestRuns = 16;
constexpr double kMostRuns = 4000;
constexpr size_t kMostClimbs = 8;
constexpr size_t kMostFeeds = 6;
constexpr size_t kMostLandmarks = 64;

std::vector<double> Landmarks(const Subject& subject) {
  std::set<double> values;
  const auto note = [&](double value) {
    if (std::isfinite(value) && values.size() < kMostLandmarks) values.insert(std::abs(value));
  };
  for (const Suspect& suspect : subject.bounds.suspects) {
    for (const Link& link : suspect.chain) {
      if (link.range.IsPoint()) note(link.range.lo);
    }
  }
  for (const auto& [name, bounds] : subject.bounds.tensors) {
    if (bounds.hull.IsPoint()) note(bounds.hull.lo);
  }
  for (const graph::Initializer& it : subject.problem.graph.initializers) {
    if (it.unsupported.empty() && ElementCount(it.tensor.shape) == 1) note(ElementAt(it.tensor, 0));
  }
  return {values.begin(), values.end()};
}

class Search {
 public:
  Search(const Subject& subject, const CallContext& context, Confirmed& confirmed)
      : subject_(subject),
        suspects_(subject.bounds.suspects),
        context_(context),
        confirmed_(confirmed),
        probe_(subject, false),
        space_(subject.problem.inputs, Landmarks(subject), subject.services.budget, context),
        allowed_(static_cast<int>(
            std::clamp((probe_.compiles() ? kCompiledEffort : kComputedEffort) / probe_.cost(),
                       kFewestRuns, kMostRuns))) {}

  void Run(const std::vector<Feed>& hints) {
    ChooseTargets();
    if (targets_.empty()) return;
    for (const Feed& hint : hints) {
      if (const std::optional<Trial> trial = space_.Adopt(hint)) Try(*trial);
    }
    runs_ = 0;
    const int openings = std::max(InputSpace::kPlainOpenings, allowed_ / 4);
    // The plain ones are tried even so, for the defects that the first one hides.
    while (opened_ < openings && (opened_ < InputSpace::kPlainOpenings || Open() > 0))
      Try(space_.Opening(opened_++));
    for (Target& target : targets_) {
      if (IsOpen(target)) Climb(target, runs_ + (allowed_ - runs_) / Open());
      target = {.suspect = target.suspect, .done = true};
    }
    if (!confirmed_.failures.empty()) Harden();
  }

 private:
  struct Target {
    size_t suspect = 0;
    Trial nearest;
    Gap gap;
    bool done = false;
  };

  // Witnesses are compared by these, in this order.
  struct Strength {
    int votes = -1;
    double share = 0;
    double depth = 0;

    auto operator<=>(const Strength&) const = default;
  };

  // Of the overflows by growth only the first and the last are climbed to: if the numbers do grow,
  // they are greatest at the end.
  void ChooseTargets() {
    std::vector<size_t> growth;
    for (size_t i = 0; i < suspects_.size(); ++i) {
      if (!probe_.Watches(i)) continue;
      if (IsGrowth(suspects_[i]) || IsEcho(suspects_[i])) {
        growth.push_back(i);
      } else if (targets_.size() < kMostClimbs) {
        targets_.push_back({i});
      }
    }
    if (!growth.empty()) targets_.push_back({growth.front()});
    if (growth.size() > 1) targets_.push_back({growth.back()});
  }

  bool IsOpen(const Target& target) const {
    if (target.done || confirmed_.failures.contains(target.suspect)) return false;
    const Suspect& suspect = suspects_[target.suspect];
    return !suspect.follows || after_defect_.empty() || !after_defect_[suspect.outer];
  }

  int Open() const {
    return static_cast<int>(
        std::ranges::count_if(targets_, [&](const Target& it) { return IsOpen(it); }));
  }

  Feed FeedOf(const Trial& trial) const {
    Feed feed;
    for (size_t i = 0; i < trial.size(); ++i)
      feed.push_back({subject_.problem.inputs[i].range.name, trial[i]});
    return feed;
  }

  void Keep(const Trial& trial) {
    witness_ = trial;
    confirmed_.witness = FeedOf(trial);
  }

  void Note(const Failure& failure, const Trial& trial) {
    const auto [entry, is_new] = confirmed_.failures.try_emplace(failure.suspect, failure);
    Failure& known = entry->second;
    const bool better =
        std::tie(failure.reaches, failure.share) > std::tie(known.reaches, known.share);
    if (better) known = failure;
    if ((is_new || better) && entry == confirmed_.failures.begin()) Keep(trial);
    if (!is_new) return;
    std::vector<size_t> nodes;
    for (const auto& [suspect, it] : confirmed_.failures) nodes.push_back(suspects_[suspect].outer);
    after_defect_ = subject_.flow.After(nodes);
  }

  std::optional<Observation> Try(const Trial& trial) {
    ++runs_;
    std::optional<Observation> seen = probe_.Run(trial, context_);
    if (!seen) return seen;
    const size_t known = confirmed_.failures.size();
    for (const Failure& failure : seen->failures) Note(failure, trial);
    if (confirmed_.failures.size() > known && confirmed_.feeds.size() < kMostFeeds)
      confirmed_.feeds.push_back(FeedOf(trial));
    for (Target& target : targets_) {
      if (!IsOpen(target)) continue;
      // Equal ones are taken too, to cross plateaus.
      const Gap gap = probe_.GapOf(target.suspect, *seen);
      if (gap.distance > target.gap.distance) continue;
      target.nearest = trial;
      target.gap = gap;
    }
    return seen;
  }

  // The inputs that can change and that the suspect depends on.
  std::vector<size_t> Levers(size_t suspect) const {
    const std::vector<bool> before = subject_.flow.Before(suspects_[suspect].outer);
    std::set<std::string_view> read;
    for (size_t node = 0; node < before.size(); ++node) {
      if (before[node])
        read.insert(subject_.flow.Reads(node).begin(), subject_.flow.Reads(node).end());
    }
    std::vector<size_t> levers;
    for (size_t i = 0; i < subject_.problem.inputs.size(); ++i) {
      const Assumption& it = subject_.problem.inputs[i];
      if (it.range.lo < it.range.hi && ElementCount(it.shape) > 0 && read.contains(it.range.name))
        levers.push_back(i);
    }
    return levers;
  }

  // A pole is a single value, which random steps would never hit. The secant method finds it on
  // the line through two trials.
  void FindRoot(const Target& target, const Trial& from, const Gap& start, const Trial& to,
                double residual) {
    double last_t = 0;
    double last = start.residual;
    double t = 1;
    for (int round = 0; round < 12 && IsOpen(target); ++round) {
      const double next_t = t - residual * (t - last_t) / (residual - last);
      if (!std::isfinite(next_t)) return;
      const std::optional<Observation> seen = Try(space_.Along(from, to, next_t));
      if (!seen) return;
      const double next = probe_.GapOf(target.suspect, *seen, start.element).residual;
      if (!(std::abs(next) < 0.9 * std::max(std::abs(last), std::abs(residual)))) return;
      last_t = std::exchange(t, next_t);
      last = std::exchange(residual, next);
    }
  }

  void Climb(Target& target, int last_run) {
    const std::vector<size_t> levers = Levers(target.suspect);
    if (levers.empty() || target.nearest.empty()) return;
    int64_t elements = 0;
    for (const size_t input : levers) elements += ElementCount(target.nearest[input].shape);
    const int64_t patience = 200 + 4 * std::min<int64_t>(elements, allowed_);
    // A linear function is greatest at a corner, which one sweep of flips reaches.
    const bool sweeps = elements < last_run - runs_;
    int64_t flips = 0;
    int last_gain = runs_;
    for (int turn = 0; runs_ < last_run && runs_ - last_gain < patience && IsOpen(target); ++turn) {
      const Trial from = target.nearest;
      const Gap start = target.gap;
      const bool flip = sweeps && (flips < elements || turn % 4 == 0);
      Trial to = flip ? space_.Flip(from, levers, flips++) : space_.Move(from, levers);
      const std::optional<Observation> seen = Try(to);
      if (!seen) continue;
      const double residual = probe_.GapOf(target.suspect, *seen, start.element).residual;
      const bool gained = target.gap.distance < start.distance;
      if (std::isfinite(residual) && (residual * start.residual < 0 || (gained && !flip))) {
        FindRoot(target, from, start, to, residual);
      } else if (gained && !flip) {
        double t = 1;
        for (double best = start.distance; target.gap.distance < best && IsOpen(target);) {
          best = target.gap.distance;
          Try(space_.Along(from, to, t *= 4));
        }
      }
      if (!(start.distance - target.gap.distance <= 1e-4 * std::abs(start.distance)))
        last_gain = runs_;
    }
  }

  // Another runtime adds in another order, and its functions differ in their last bits. A failure
  // is likely to survive that if it survives exact sums, shuffled rows and slightly smaller inputs.
  int Votes(const Trial& trial, size_t suspect, int to_match) {
    int votes = kAllVotes;
    const auto ask = [&](Probe& probe, const Trial& variant, int weight) {
      if (votes < to_match) return;
      ++runs_;
      const std::optional<Observation> seen = probe.Run(variant, context_);
      if (!seen || seen->Find(suspect) == nullptr) votes -= weight;
    };
    if (wide_) ask(*wide_, trial, 6);
    for (int i = 0; i < 4; ++i) ask(probe_, space_.Shuffled(trial), 1);
    for (const double factor : {0.99, 0.9}) ask(probe_, space_.Scaled(trial, factor), 1);
    return votes;
  }

  void Harden() {
    const size_t suspect = confirmed_.failures.begin()->first;
    const std::vector<size_t> levers = Levers(suspect);
    if (levers.empty()) return;
    if (!probe_.compiles()) wide_.emplace(subject_, true);
    const int last_run = runs_ + allowed_ / 2;
    Strength best;
    for (int turn = 0; runs_ < last_run && best.votes < kAllVotes; ++turn) {
      const Trial trial = turn == 0       ? witness_
                          : turn % 8 == 1 ? space_.Scaled(witness_, 1.25)
                          : turn % 2 == 0 ? space_.Opening(opened_++)
                                          : space_.Move(witness_, levers);
      ++runs_;
      const std::optional<Observation> seen = probe_.Run(trial, context_);
      const Failure* failure = seen ? seen->Find(suspect) : nullptr;
      Failure& known = confirmed_.failures.at(suspect);
      if (failure == nullptr || (known.reaches && !failure->reaches)) continue;
      const Strength strength{Votes(trial, suspect, best.votes), failure->share,
                              -probe_.GapOf(suspect, *seen).distance};
      if (!(strength > best)) continue;
      best = strength;
      known = *failure;
      Keep(trial);
    }
  }

  static constexpr int kAllVotes = 12;

  const Subject& subject_;
  const std::vector<Suspect>& suspects_;
  const CallContext& context_;
  Confirmed& confirmed_;  // It is whole at all times, since the time may run out in any run.
  Probe probe_;
  std::optional<Probe> wide_;
  InputSpace space_;
  const int allowed_;
  int runs_ = 0;
  int opened_ = 0;
  std::vector<Target> targets_;
  std::vector<bool> after_defect_;
  Trial witness_;
};

}  // namespace

Confirmed SearchForWitnesses(const Subject& subject, double seconds, const std::vector<Feed>& hints,
                             const CallContext& context) {
  Confirmed confirmed;
  if (!(seconds > 0) || subject.bounds.suspects.empty()) return confirmed;
  using Clock = std::chrono::steady_clock;
  constexpr double kLongest = 1e8;  // The clock would overflow.
  const std::chrono::duration<double> span(std::min(seconds, kLongest));
  const Clock::time_point end = Clock::now() + std::chrono::duration_cast<Clock::duration>(span);
  const CallContext limited{std::min(context.deadline.value_or(end), end), context.is_cancelled};
  try {
    Search(subject, limited, confirmed).Run(hints);
  } catch (const Error& error) {
    context.ThrowIfStopped();
    if (error.code() == ErrorCode::kInternal || error.code() == ErrorCode::kCancelled) throw;
  }
  return confirmed;
}

}  // namespace einloom::ranges
