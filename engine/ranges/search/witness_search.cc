#include "engine/ranges/search/witness_search.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/ranges/search/elements.h"
#include "engine/ranges/search/harden.h"
#include "engine/ranges/suspect_kinds.h"

namespace einloom::ranges {
namespace {

// In units of Probe::cost. Tuned: a small model takes some tenths of a second, and a large one,
// whose suspects are worth more, some seconds.
constexpr double kComputedEffort = 6e7;
constexpr double kCompiledEffort = 2e8;
constexpr double kLargeEffort = 2e9;  // For a model that would otherwise get too few runs.
constexpr double kEnoughRuns = 128;
constexpr double kMostScouted = 4e9;
constexpr double kFewestRuns = 8;
constexpr int kFewestToHarden = 32;
constexpr double kMostRuns = 4000;
constexpr size_t kMostClimbs = 8;
constexpr size_t kMostFeeds = 6;
constexpr size_t kMostLandmarks = 64;

int RunsFor(const Probe& probe) {
  const double usual = (probe.compiles() ? kCompiledEffort : kComputedEffort) / probe.cost();
  const double fewest = std::clamp(kLargeEffort / probe.cost(), kFewestRuns, kEnoughRuns);
  return static_cast<int>(std::clamp(usual, fewest, kMostRuns));
}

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
  Search(const Subject& subject, Confirmed& confirmed)
      : subject_(subject),
        suspects_(subject.bounds.suspects),
        confirmed_(confirmed),
        probe_(subject, {}),
        space_(subject.problem.inputs, Landmarks(subject), subject.services.budget),
        allowed_(RunsFor(probe_)) {}

  void Run(const std::vector<Feed>& hints) {
    ChooseTargets();
    if (targets_.empty()) return;
    Scout();
    for (const Feed& hint : hints) {
      if (const std::optional<Trial> trial = space_.Adopt(hint)) Try(*trial);
    }
    runs_ = 0;
    const int openings = std::clamp(InputSpace::kPlainOpenings, allowed_ / 4, allowed_);
    // Some are tried even with no target left, for the defects that the first one hides.
    const int at_least = std::min(InputSpace::kPlainOpenings, allowed_ / 2);
    for (int i = 0; i < openings && (i < at_least || Open() > 0); ++i) Try(space_.Opening(i));
    for (Target& target : targets_) {
      if (IsOpen(target)) Climb(target, runs_ + (allowed_ - runs_) / Open());
      target = {.suspect = target.suspect, .done = true};
    }
    if (!confirmed_.failures.empty()) HardenFirst();
  }

 private:
  struct Target {
    size_t suspect = 0;
    Trial nearest;
    Gap gap;
    bool done = false;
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
    const bool is_late = !after_defect_.empty() && after_defect_[suspect.outer];
    return !is_late || !(suspect.follows || IsGrowth(suspect));
  }

  int Open() const {
    return static_cast<int>(
        std::ranges::count_if(targets_, [&](const Target& it) { return IsOpen(it); }));
  }

  void Keep(const Trial& trial) {
    witness_ = trial;
    confirmed_.witness = probe_.FeedOf(trial);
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

  void Note(const Observation& seen, const Trial& trial) {
    const size_t known = confirmed_.failures.size();
    for (const Failure& failure : seen.failures) Note(failure, trial);
    if (confirmed_.failures.size() > known && confirmed_.feeds.size() < kMostFeeds)
      confirmed_.feeds.push_back(probe_.FeedOf(trial));
  }

  std::optional<Observation> Try(const Trial& trial) {
    ++runs_;
    std::optional<Observation> seen = probe_.Run(trial);
    if (!seen) return seen;
    Note(*seen, trial);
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

  // Compiling a large model takes seconds, which the search may not have. Zeros break so many
  // models that it pays to try them first on just what leads to the first suspect.
  void Scout() {
    const Suspect& suspect = suspects_[targets_[0].suspect];
    if (!probe_.compiles() || IsGrowth(suspect) || IsEcho(suspect)) return;
    Probe scout(subject_, {.up_to = suspect.outer});
    if (scout.cost() > kMostScouted) return;
    const Trial trial = space_.Opening(0);
    if (const std::optional<Observation> seen = scout.Run(trial)) Note(*seen, trial);
  }

  void HardenFirst() {
    Failure& first = confirmed_.failures.begin()->second;
    const std::vector<size_t> levers = Levers(first.suspect);
    if (levers.empty() || allowed_ < kFewestToHarden) return;
    Harden({witness_, first}, levers, allowed_ / 2, probe_, space_, [&](const Witness& better) {
      first = better.failure;
      Keep(better.trial);
    });
  }

  const Subject& subject_;
  const std::vector<Suspect>& suspects_;
  Confirmed& confirmed_;  // It is whole at all times, since the time may run out in any run.
  Probe probe_;
  InputSpace space_;
  const int allowed_;
  int runs_ = 0;
  std::vector<Target> targets_;
  std::vector<bool> after_defect_;
  Trial witness_;
};

}  // namespace

Confirmed SearchForWitnesses(const Subject& subject, double seconds,
                             const std::vector<Feed>& hints) {
  Confirmed confirmed;
  if (!(seconds > 0) || subject.bounds.suspects.empty()) return confirmed;
  using Clock = std::chrono::steady_clock;
  constexpr double kLongest = 1e8;  // The clock would overflow.
  const std::chrono::duration<double> span(std::min(seconds, kLongest));
  const Clock::time_point end = Clock::now() + std::chrono::duration_cast<Clock::duration>(span);
  const CallContext& outer = CurrentContext();
  const CallContext limited{std::min(outer.deadline.value_or(end), end), outer.is_cancelled};
  try {
    const CallScope scope(limited);
    Search(subject, confirmed).Run(hints);
  } catch (const Error& error) {
    outer.ThrowIfStopped();
    if (error.code() == ErrorCode::kInternal || error.code() == ErrorCode::kCancelled) throw;
  }
  return confirmed;
}

}  // namespace einloom::ranges
