// Builds one tree as inference on a graphical model does: it orders the edges, and then multiplies
// all the tensors that have the first, which sums it away, then those that have the second, and so
// on. Where many tensors share an edge, no product of two looks good, so greedy trees go astray.
#ifndef ENGINE_EINSUM_ELIMINATION_SEARCH_H_
#define ENGINE_EINSUM_ELIMINATION_SEARCH_H_

#include <cstdint>

#include "engine/einsum/effort.h"
#include "engine/einsum/network.h"

namespace einloom {

// The next edge is the one with the least fill: the pairs of its neighbours that no tensor has
// together yet, each weighted by the logarithms of their extents.
struct EliminationOptions {
  int64_t most_work = 0;
  // Each edge's fill counts up to 1 + `noise` times. With any noise, ties are broken at random.
  double noise = 0;
  bool per_neighbour = false;  // Divides the fill by the neighbours' weight.
};

// Whether some edge that is summed is in three or more operands.
bool HasSharedEdges(const Network& network);

// No steps if the order takes over `most_work` to find, as it does when intermediates have hundreds
// of edges.
Steps EliminationSearch(const Network& network, const EliminationOptions& options, Random& random,
                        Effort& effort);

}  // namespace einloom

#endif  // ENGINE_EINSUM_ELIMINATION_SEARCH_H_
