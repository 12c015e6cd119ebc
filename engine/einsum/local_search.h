// Improves a tree by small changes, each of which costs the same however large the network is.
// Both passes stop once they have spent about `work` of the effort.
#ifndef ENGINE_EINSUM_LOCAL_SEARCH_H_
#define ENGINE_EINSUM_LOCAL_SEARCH_H_

#include <cstdint>

#include "engine/einsum/effort.h"
#include "engine/einsum/network.h"

namespace einloom {

struct AnnealOptions {
  int64_t work = 0;
  // At first, a move that makes its two steps e^temperature times as costly is taken one time in e.
  double temperature = 0;
};

// Simulated annealing over rotations, (AB)C to (AC)B. The tree may end up worse than it began.
void Anneal(const Network& network, const Scorer& scorer, const AnnealOptions& options,
            SearchTree& tree, Random& random, Effort& effort);

// Replaces small pieces of the tree by their exact optimum, the costliest first.
void Reconfigure(const Network& network, const Scorer& scorer, int64_t work, SearchTree& tree,
                 Random& random, Effort& effort);

}  // namespace einloom

#endif  // ENGINE_EINSUM_LOCAL_SEARCH_H_
