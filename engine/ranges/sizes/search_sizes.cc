#include "engine/ranges/sizes/search_sizes.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

namespace einloom::ranges {
namespace {

// Each takes a walk, and may take a compilation.
constexpr size_t kMostSizesOfHints = 8;
constexpr size_t kMostOtherSizes = 6;

// Nothing unless it has one size in range for each name.
std::optional<NamedSizes> SizesOf(const Feed& feed, const Problem& problem) {
  NamedSizes sizes;
  for (const Assumption& input : problem.inputs) {
    const auto given = std::ranges::find(feed, input.range.name, &NamedTensor::name);
    if (given == feed.end() || given->tensor.shape.size() != input.dims.size()) continue;
    for (size_t axis = 0; axis < input.dims.size(); ++axis) {
      if (input.dims[axis].empty()) continue;
      const int64_t size = given->tensor.shape[axis];
      const SizeRange& range = problem.dim_ranges.at(input.dims[axis]);
      if (sizes.try_emplace(input.dims[axis], size).first->second != size || size < range.lo ||
          size > range.hi)
        return std::nullopt;
    }
  }
  return sizes.size() == problem.dim_ranges.size() ? std::optional(sizes) : std::nullopt;
}

class SizeSearch {
 public:
  SizeSearch(const Problem& problem, std::vector<Suspect>& suspects, const std::vector<Feed>& hints,
             const model::Services& services)
      : problem_(problem),
        fixed_{problem.graph, {}, problem.max_blocks},
        flow_(fixed_.graph),
        suspects_(suspects),
        hints_(hints),
        services_(services) {}

  // Returns the seconds that the search itself took.
  double SearchAt(const NamedSizes& sizes, double seconds) {
    if (!(seconds > 0) || AreConfirmed(suspects_)) return 0;
    fixed_.inputs = AtSizes(problem_.inputs, sizes);
    Outcome outcome{sizes};
    const std::optional<GraphBounds> bounds = BoundsIfItRuns();
    if (!bounds || AreConfirmed(bounds->suspects)) return 0;
    std::vector<Feed> hints = hints_;
    std::erase_if(hints, [&](const Feed& hint) { return SizesOf(hint, problem_) != sizes; });
    const auto start = std::chrono::steady_clock::now();
    outcome.confirmed = SearchForWitnesses({fixed_, *bounds, flow_, services_}, seconds, hints);
    outcome.suspects = bounds->suspects;
    if (!outcome.confirmed.failures.empty()) Keep(std::move(outcome));
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  ConfirmedAtSizes Finish() && {
    ConfirmedAtSizes all;
    std::map<size_t, Failure>& failures = all.confirmed.failures;
    for (Outcome& outcome : outcomes_) {
      const size_t first = PositionOf(outcome.suspects[outcome.confirmed.failures.begin()->first]);
      if (failures.empty() || first < failures.begin()->first) {
        all.confirmed.witness = std::move(outcome.confirmed.witness);
        all.sizes = outcome.sizes;
      }
      for (auto [own, failure] : outcome.confirmed.failures) {
        failure.suspect = PositionOf(outcome.suspects[own]);
        if (failures.emplace(failure.suspect, failure).second)
          suspects_[failure.suspect].chain = outcome.suspects[own].chain;
      }
      std::ranges::move(outcome.confirmed.feeds, std::back_inserter(all.confirmed.feeds));
    }
    return all;
  }

 private:
  struct Outcome {
    NamedSizes sizes;
    std::vector<Suspect> suspects;
    Confirmed confirmed;
  };

  // A walk with open sizes may not have seen that a node refuses these.
  std::optional<GraphBounds> BoundsIfItRuns() const {
    try {
      return BoundProblem(fixed_, services_);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalidArgument) throw;
      return std::nullopt;
    }
  }

  size_t PositionOf(const Suspect& suspect) const {
    const auto is_same = [&](const Suspect& other) { return IsSameSuspect(suspect, other); };
    return std::ranges::find_if(suspects_, is_same) - suspects_.begin();
  }

  bool AreConfirmed(const std::vector<Suspect>& suspects) const {
    return std::ranges::all_of(suspects, [&](const Suspect& suspect) {
      return std::ranges::any_of(confirmed_,
                                 [&](const Suspect& it) { return IsSameSuspect(it, suspect); });
    });
  }

  void Keep(Outcome outcome) {
    for (const auto& [own, failure] : outcome.confirmed.failures) {
      const Suspect& suspect = confirmed_.emplace_back(outcome.suspects[own]);
      if (PositionOf(suspect) < suspects_.size()) continue;
      // Over the whole range an earlier suspect has hidden it.
      const auto is_later = [&](const Suspect& other) { return other.outer > suspect.outer; };
      suspects_.insert(std::ranges::find_if(suspects_, is_later), suspect);
    }
    outcomes_.push_back(std::move(outcome));
  }

  const Problem& problem_;
  Problem fixed_;
  const Dataflow flow_;
  std::vector<Suspect>& suspects_;
  const std::vector<Feed>& hints_;
  const model::Services& services_;
  std::vector<Suspect> confirmed_;
  std::vector<Outcome> outcomes_;
};

}  // namespace

ConfirmedAtSizes SearchAtSizes(const Problem& problem, SizedBounds& sized, double seconds,
                               const std::vector<Feed>& hints, const model::Services& services) {
  std::vector<NamedSizes> places;
  const auto list = [&](const std::optional<NamedSizes>& sizes, size_t most) {
    if (sizes && places.size() < most && std::ranges::count(places, *sizes) == 0)
      places.push_back(*sizes);
  };
  for (const Feed& hint : hints) list(SizesOf(hint, problem), kMostSizesOfHints);
  const size_t hinted = places.size();
  for (const NamedSizes& sizes : sized.suspect_sizes) list(sizes, hinted + kMostOtherSizes);

  // The hints' sizes share the time evenly with the rest. Each of those has half of what is left.
  SizeSearch search(problem, sized.bounds.suspects, hints, services);
  for (size_t i = 0; i < places.size(); ++i) {
    const size_t shares = std::min(places.size() - i, i < hinted ? hinted - i + 1 : 2);
    seconds -= search.SearchAt(places[i], seconds / static_cast<double>(shares));
  }
  return std::move(search).Finish();
}

}  // namespace einloom::ranges
