// Builds a tree from the top down, by cutting the network in two where few edges cross, and then
// each half. Small parts are left to the greedy search.
#ifndef ENGINE_EINSUM_PARTITION_SEARCH_H_
#define ENGINE_EINSUM_PARTITION_SEARCH_H_

#include "engine/einsum/effort.h"
#include "engine/einsum/network.h"

namespace einloom {

Steps PartitionSearch(const Network& network, Random& random, Effort& effort);

}  // namespace einloom

#endif  // ENGINE_EINSUM_PARTITION_SEARCH_H_
