// The best tree for a few tensors, by dynamic programming over their subsets. Outer products are
// allowed. It takes time in proportion to 3 to the power of the number of tensors.
#ifndef ENGINE_EINSUM_EXACT_SEARCH_H_
#define ENGINE_EINSUM_EXACT_SEARCH_H_

#include <cstdint>

#include "engine/einsum/effort.h"
#include "engine/einsum/network.h"

namespace einloom {

inline constexpr int kMostExactOperands = 16;

// What the search spends of an Effort.
int64_t ExactSearchWork(int operands);

// For Objective::kSize, the tree with the least peak; otherwise the one with the least score.
Steps ExactSearch(const Network& network, const Scorer& scorer, Effort& effort);

}  // namespace einloom

#endif  // ENGINE_EINSUM_EXACT_SEARCH_H_
