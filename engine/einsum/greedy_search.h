// Builds one tree by always contracting the pair of neighbours that looks best now. One such tree
// can be very poor, so callers try many, with different options.
#ifndef ENGINE_EINSUM_GREEDY_SEARCH_H_
#define ENGINE_EINSUM_GREEDY_SEARCH_H_

#include "engine/einsum/effort.h"
#include "engine/einsum/network.h"

namespace einloom {

struct GreedyOptions {
  // A pair is judged by the size of its product, less this many times the sizes of the two.
  double reward = 1;
  double temperature = 0;  // Of the noise that is added to the logarithm of that.
};

Steps GreedySearch(const Network& network, const GreedyOptions& options, Random& random,
                   Effort& effort);

}  // namespace einloom

#endif  // ENGINE_EINSUM_GREEDY_SEARCH_H_
