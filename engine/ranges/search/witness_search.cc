#include "engine/ranges/search/witness_search.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/ranges/search/elements.h"
#include "engine/ranges/search/harden.h"
#include "engine/ranges/search/steering.h"
#include "engine/ranges/suspect_kinds.h"

namespace einloom::ranges {
namespace {

// For the first pass, in units of Probe::cost. Tuned: a small model takes some tenths of a second,
// and a large one, whose suspects are worth more, some seconds.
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
// Each part of a later round has one in so many of the first pass's runs.
constexpr int kPartsOfPass = 32;
constexpr int kMostOpenings = 1 << 30;  // Their numbers then start again.
// Up to so many inputs are all tried. That covers one float16 of any range.
constexpr int64_t kMostPoints = 1 << 16;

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
        steering_(probe_, space_),
        allowed_(RunsFor(probe_)),
        part_(std::max(allowed_ / kPartsOfPass, 2)) {}

  void Run(const std::vector<Feed>& hints) {
    AddTargets();
    if (targets_.empty()) return;
    Scout();
    for (const Feed& hint : hints) {
      const std::optional<Trial> trial = space_.Adopt(hint);
      if (trial) Learn(probe_.RunWatchingAll(*trial), *trial);
    }
    AddTargets();
    MakeFirstPass();
    do {
      HardenFirst();
    } while (MakeRound());
  }

 private:
  struct Target {
    size_t suspect = 0;
    // It is one of the overflows that loose bounds make by the hundred. Of those only the likeliest
    // is pursued at a time.
    bool crowded = false;
    bool followed = false;  // Each run is measured against it.
    Trial nearest;
    Gap gap;
    int64_t attempts = 0;
    int64_t points = 0;  // That have been tried, if its inputs are few enough to try them all.
    bool has_gradient = false;
    bool done = false;
  };

  // For the suspects that the probe has come to watch. The first few are followed, and of the
  // crowd the first and the last: if the numbers do grow, they are greatest at the end.
  void AddTargets() {
    const bool is_first = targets_.empty();
    std::vector<bool> known(suspects_.size());
    for (const Target& target : targets_) known[target.suspect] = true;
    std::vector<Target> crowd;
    for (size_t i = 0; i < suspects_.size(); ++i) {
      if (known[i] || !probe_.Watches(i)) continue;
      if (IsGrowth(suspects_[i]) || IsEcho(suspects_[i])) {
        crowd.push_back({.suspect = i, .crowded = true});
      } else {
        targets_.push_back({.suspect = i, .followed = targets_.size() < kMostClimbs});
      }
    }
    if (is_first && !crowd.empty()) crowd.front().followed = crowd.back().followed = true;
    targets_.insert(targets_.end(), crowd.begin(), crowd.end());
  }

  void MakeFirstPass() {
    const int openings = std::clamp(InputSpace::kPlainOpenings, allowed_ / 4, allowed_);
    // Some are tried even with no target left, for the defects that the first one hides.
    const int at_least = std::min(InputSpace::kPlainOpenings, allowed_ / 2);
    while (opening_ < openings && (opening_ < at_least || Followed() > 0))
      Try(space_.Opening(opening_++));
    for (Target& target : targets_) {
      if (target.followed && !target.crowded) Steer(target);
    }
    if (Target* target = Likeliest()) {
      target->followed = true;
      Steer(*target);
    }
    const bool crowd_has_gradient = std::ranges::any_of(
        targets_, [](const Target& it) { return it.crowded && it.has_gradient; });
    runs_ = opening_;
    for (Target& target : targets_) {
      // Moves by chance get nowhere among many elements, and would take the gradient's time.
      const bool is_steered = target.crowded ? crowd_has_gradient : target.has_gradient;
      if (target.followed && IsOpen(target) &&
          (!is_steered || CountElements(Levers(target.suspect)) < allowed_))
        Climb(target, runs_ + (allowed_ - runs_) / Followed());
      target.followed = false;
    }
  }

  // Pursues the suspect that has waited longest, and the likeliest of the crowd. Returns whether
  // there was any.
  bool MakeRound() {
    if (latest_.empty()) return false;  // The model has never run.
    AddTargets();
    Target* next = nullptr;
    for (Target& it : targets_) {
      if (!it.crowded && IsOpen(it) && (next == nullptr || it.attempts < next->attempts))
        next = &it;
    }
    Target* likeliest = Likeliest();
    for (Target* target : {next, likeliest}) {
      if (target != nullptr) Pursue(*target);
    }
    return next != nullptr || likeliest != nullptr;
  }

  void Pursue(Target& target) {
    const std::vector<size_t> levers = Levers(target.suspect);
    target.followed = true;
    if (const std::optional<int64_t> points = space_.CountPoints(levers, kMostPoints)) {
      const int64_t end = std::min(*points, target.points + allowed_);
      while (target.points < end && IsOpen(target))
        Try(space_.Point(latest_, levers, target.points++));
      target.done = target.points == *points;
      ++target.attempts;
    } else {
      for (int i = 0; i < part_ && IsOpen(target); ++i)
        Try(space_.Opening(std::exchange(opening_, (opening_ + 1) % kMostOpenings)));
      Steer(target);
      runs_ = 0;
      Climb(target, target.has_gradient ? part_ : allowed_ / 4);
    }
    target.followed = false;
    leader_ = target.nearest;
  }

  // The one of the crowd that has come nearest to its type's limit. Each attempt counts against it,
  // so that others have their turns.
  Target* Likeliest() {
    const auto is_candidate = [&](const Target& it) { return it.crowded && IsOpen(it); };
    const auto last = std::find_if(targets_.rbegin(), targets_.rend(), is_candidate);
    if (last == targets_.rend() || latest_.empty()) return nullptr;
    // What drives one layer far drives its neighbours too.
    const Trial trial = !leader_.empty()         ? leader_
                        : !last->nearest.empty() ? last->nearest
                                                 : latest_;
    if (const std::optional<Observation> seen = Try(trial)) {
      for (Target& target : targets_) {
        if (is_candidate(target)) Measure(target, *seen, trial);
      }
    }
    Target* best = nullptr;
    for (Target& target : targets_) {
      if (is_candidate(target) && (best == nullptr || Promise(target) > Promise(*best)))
        best = &target;
    }
    return best;
  }

  double Promise(const Target& target) const {
    constexpr double kLeastShare = 0x1p-24;
    const auto bounds = subject_.bounds.tensors.find(suspects_[target.suspect].tensor);
    const bool has_type = bounds != subject_.bounds.tensors.end() && bounds->second.dtype;
    const double limit = FormatOf(has_type ? *bounds->second.dtype : DType::kFloat32).most;
    return std::max(-target.gap.distance / limit, kLeastShare) /
           std::sqrt(static_cast<double>(1 + target.attempts));
  }

  void Steer(Target& target) {
    const int64_t number = target.attempts++;
    const std::vector<size_t> levers = Levers(target.suspect);
    if (!IsOpen(target) || levers.empty() || target.nearest.empty()) return;
    const auto run = [&](const Trial& trial) {
      std::optional<Observation> seen = IsOpen(target) ? Try(trial) : std::nullopt;
      return IsOpen(target) ? seen : std::nullopt;
    };
    target.has_gradient =
        steering_.Steer({target.suspect, number, levers, target.nearest, part_, run});
    leader_ = target.nearest;
  }

  bool IsOpen(const Target& target) const {
    if (target.done || confirmed_.failures.contains(target.suspect)) return false;
    const Suspect& suspect = suspects_[target.suspect];
    const bool is_late = !after_defect_.empty() && after_defect_[suspect.outer];
    return !is_late || !(suspect.follows || IsGrowth(suspect));
  }

  int Followed() const {
    return static_cast<int>(std::ranges::count_if(
        targets_, [&](const Target& it) { return it.followed && IsOpen(it); }));
  }

  void Keep(const Trial& trial) {
    witness_ = trial;
    hardened_.reset();
    confirmed_.witness = probe_.FeedOf(trial);
  }

  void Note(const Failure& failure, const Trial& trial) {
    const auto [entry, is_new] = confirmed_.failures.try_emplace(failure.suspect, failure);
    Failure& known = entry->second;
    // A witness that has been hardened gives way only to one that spoils an output.
    const bool better = hardened_ == failure.suspect ? failure.reaches && !known.reaches
                                                     : std::tie(failure.reaches, failure.share) >
                                                           std::tie(known.reaches, known.share);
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

  void Measure(Target& target, const Observation& seen, const Trial& trial) const {
    // Equal ones are taken too, to cross plateaus.
    const Gap gap = probe_.GapOf(target.suspect, seen);
    if (gap.distance > target.gap.distance) return;
    target.nearest = trial;
    target.gap = gap;
  }

  void Learn(const std::optional<Observation>& seen, const Trial& trial) {
    if (!seen) return;
    latest_ = trial;
    Note(*seen, trial);
    for (Target& target : targets_) {
      if (target.followed && IsOpen(target)) Measure(target, *seen, trial);
    }
  }

  std::optional<Observation> Try(const Trial& trial) {
    CurrentContext().ThrowIfStopped();
    ++runs_;
    std::optional<Observation> seen = probe_.Run(trial);
    Learn(seen, trial);
    return seen;
  }

  int64_t CountElements(const std::vector<size_t>& levers) const {
    int64_t elements = 0;
    for (const size_t input : levers)
      elements += ElementCount(subject_.problem.inputs[input].shape);
    return elements;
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
    const int64_t elements = CountElements(levers);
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
    if (confirmed_.failures.empty() || hardened_) return;
    Failure& first = confirmed_.failures.begin()->second;
    const std::vector<size_t> levers = Levers(first.suspect);
    if (!levers.empty() && allowed_ >= kFewestToHarden) {
      Harden({witness_, first}, levers, allowed_ / 2, probe_, space_, [&](const Witness& better) {
        first = better.failure;
        Keep(better.trial);
      });
    }
    hardened_ = first.suspect;
  }

  const Subject& subject_;
  const std::vector<Suspect>& suspects_;
  Confirmed& confirmed_;  // It is whole at all times, since the time may run out in any run.
  Probe probe_;
  InputSpace space_;
  Steering steering_;
  const int allowed_;  // The runs of the first pass.
  const int part_;
  int opening_ = 0;
  int runs_ = 0;
  std::vector<Target> targets_;
  std::vector<bool> after_defect_;
  Trial latest_;  // On which the model ran.
  Trial leader_;  // The nearest to the suspect that was last pursued.
  Trial witness_;
  std::optional<size_t> hardened_;  // The suspect of `witness_`, once that has been hardened.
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
