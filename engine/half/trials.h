// Inputs that the ranges suggest, on which a conversion is checked: their ends, random values,
// small values, and the greatest and the least sizes.
#ifndef ENGINE_HALF_TRIALS_H_
#define ENGINE_HALF_TRIALS_H_

#include <vector>

#include "engine/ranges/problem.h"

namespace einloom::half {

struct Trial {
  ranges::Feed feed;
  bool is_plain = false;  // Its elements are spread evenly over their ranges.
};

// At most `count`, all different, and the same each time. Weights are as in `stored`.
std::vector<Trial> SuggestTrials(const ranges::Problem& problem, const graph::Graph& stored,
                                 int count, MemoryBudget* budget);

}  // namespace einloom::half

#endif  // ENGINE_HALF_TRIALS_H_
