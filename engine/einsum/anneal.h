// Simulated annealing over rotations of a tree, (AB)C to (AC)B. A move changes one intermediate,
// so it costs the same however deep the tree is.
#ifndef ENGINE_EINSUM_ANNEAL_H_
#define ENGINE_EINSUM_ANNEAL_H_

#include <cstdint>

#include "engine/einsum/effort.h"
#include "engine/einsum/network.h"

namespace einloom {

struct AnnealOptions {
  int64_t work = 0;
  // A move that makes its two steps e^temperature times as costly is taken about one time in e.
  double first_temperature = 1;
  double last_temperature = 0.01;
};

// The result may be worse than `start`.
Steps Anneal(const Network& network, const Scorer& scorer, const Steps& start,
             const AnnealOptions& options, Random& random, Effort& effort);

}  // namespace einloom

#endif  // ENGINE_EINSUM_ANNEAL_H_
