// Shrinks a network before the search, by absorbing each tensor that can't make its neighbour
// larger: one whose edges the neighbour has already, or a matrix that replaces an edge by one no
// longer. In a circuit these are the one-qubit gates and the end states.
#ifndef ENGINE_EINSUM_SIMPLIFY_H_
#define ENGINE_EINSUM_SIMPLIFY_H_

#include <vector>

#include "engine/einsum/network.h"

namespace einloom {

struct Simplified {
  Network network;
  Steps absorbed;            // Numbered as steps of the whole network.
  std::vector<int> tensors;  // For each operand of `network`, which tensor of the whole it is.

  // From the steps of `network` to those of the whole.
  Steps Expand(const Steps& steps) const;
};

Simplified Simplify(const Network& whole);

}  // namespace einloom

#endif  // ENGINE_EINSUM_SIMPLIFY_H_
