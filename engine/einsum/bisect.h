// Cuts a graph in two with METIS. As it comes, METIS replaces the process's handlers of SIGTERM and
// SIGABRT during each call, and draws from rand(). bisect.cc overrides the functions that do so,
// which makes it thread-safe and repeatable.
#ifndef ENGINE_EINSUM_BISECT_H_
#define ENGINE_EINSUM_BISECT_H_

#include <cstdint>
#include <vector>

namespace einloom {

// In compressed rows. Each link is listed from both its ends, once.
struct WeightedGraph {
  std::vector<int32_t> starts = {0};
  std::vector<int32_t> neighbours;
  std::vector<int32_t> weights;
};

// False if the overrides are not in force, as when METIS is linked with -Bsymbolic or another
// library has loaded it first. METIS is then left alone.
bool CanBisect();

// The side of each vertex, 0 or 1. One side may be `1 + imbalance` times a half, or empty.
std::vector<int32_t> Bisect(WeightedGraph& graph, double imbalance, uint64_t seed);

}  // namespace einloom

#endif  // ENGINE_EINSUM_BISECT_H_
