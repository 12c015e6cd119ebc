// Improves a tree by replacing small pieces of it by their exact optimum, the costliest first.
#ifndef ENGINE_EINSUM_RECONFIGURE_H_
#define ENGINE_EINSUM_RECONFIGURE_H_

#include <cstdint>

#include "engine/einsum/effort.h"
#include "engine/einsum/network.h"

namespace einloom {

// Stops once it has spent about `work`. The result's score is no higher.
Steps Reconfigure(const Network& network, const Scorer& scorer, const Steps& start, int64_t work,
                  Random& random, Effort& effort);

}  // namespace einloom

#endif  // ENGINE_EINSUM_RECONFIGURE_H_
