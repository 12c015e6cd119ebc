// Builds a tree that takes in one operand at a time, as a front that moves across the network. It
// suits lattices, where any tree that meets in the middle has a longer boundary.
#ifndef ENGINE_EINSUM_SWEEP_SEARCH_H_
#define ENGINE_EINSUM_SWEEP_SEARCH_H_

#include "engine/einsum/effort.h"
#include "engine/einsum/network.h"

namespace einloom {

Steps SweepSearch(const Network& network, Random& random, Effort& effort);

}  // namespace einloom

#endif  // ENGINE_EINSUM_SWEEP_SEARCH_H_
