#include <algorithm>
#include <array>
#include <limits>

#include "engine/steps/blocking.h"

namespace einloom {
namespace {

// In how many ways that tend to matter two blockings differ.
int Distance(const Blocking& x, const Blocking& y) {
  if (x.form != y.form || x.swapped != y.swapped) return 4;
  int distance = (x.streams != y.streams ? 2 : 0) + (x.pipelined != y.pipelined ? 3 : 0) +
                 (x.prefetched != y.prefetched ? 1 : 0);
  for (const Side side : kSides) {
    const auto ratio = static_cast<double>(ContiguousRun(x.axes, side)) /
                       static_cast<double>(ContiguousRun(y.axes, side));
    distance += (x.packed[side] != y.packed[side] ? 1 : 0) + (ratio > 2 || ratio < 0.5 ? 1 : 0);
  }
  return distance;
}

// For two blockings that cut the sum alike.
bool RoundsAlike(const Blocking& x, const Blocking& y, bool may_swap) {
  // Packing decides which lane of a dot kernel each element falls in.
  const bool same_lanes =
      x.form != KernelForm::kDot || (x.packed == y.packed && x.run_axes == y.run_axes);
  return same_lanes && (may_swap || x.swapped == y.swapped) && x.sum_splits == y.sum_splits;
}

}  // namespace

std::vector<Blocking> CandidateBlockings(const Blocking& chosen, bool may_swap, size_t most,
                                         const Target& target) {
  std::vector<Blocking> pool;
  VisitBlockingsThatSumAs(chosen, target, [&](const Blocking& candidate) {
    if (RoundsAlike(chosen, candidate, may_swap)) pool.push_back(candidate);
  });

  // The model's errors are alike for blockings that are alike, so each choice handicaps its kin.
  constexpr std::array kHandicaps = {1.5, 1.12, 1.05, 1.02, 1.0};
  std::vector<Blocking> candidates;
  std::vector<double> scores;
  scores.reserve(pool.size());
  for (const Blocking& candidate : pool) scores.push_back(candidate.elapsed_cycles);
  while (candidates.size() < most && !pool.empty()) {
    const Blocking& last = candidates.empty() ? chosen : candidates.back();
    // A short search may have missed a better one of its own kind.
    const bool was_missed =
        candidates.empty() && *std::ranges::min_element(scores) < 0.97 * chosen.elapsed_cycles;
    for (size_t i = 0; i < pool.size() && !was_missed; ++i)
      scores[i] *= kHandicaps[std::min(Distance(pool[i], last), 4)];
    const auto best = std::ranges::min_element(scores);
    if (*best > 2 * chosen.elapsed_cycles) break;
    candidates.push_back(pool[best - scores.begin()]);
    *best = std::numeric_limits<double>::infinity();
  }
  return candidates;
}

}  // namespace einloom
