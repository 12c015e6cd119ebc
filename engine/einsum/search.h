// Finds a good tree for one scorer: exactly if the operands are few, and otherwise by rounds of
// randomised greedy trees, annealing and reconfiguration, for as long as the contraction is worth.
#ifndef ENGINE_EINSUM_SEARCH_H_
#define ENGINE_EINSUM_SEARCH_H_

#include "engine/core/cancellation.h"
#include "engine/einsum/network.h"

namespace einloom {

struct SearchOptions {
  double share = 1;              // Of the usual effort.
  double seconds = 0;            // If above 0, the search goes on until this much time has passed.
  const Steps* start = nullptr;  // A tree to improve on. The result is no worse.
};

// Whether `first` serves the scorer better: fitting its room matters before anything else.
bool IsBetter(const Candidate& first, const Candidate& second, const Scorer& scorer);

// The network has at least two operands. The result may not fit the scorer's room.
Candidate Search(const Network& network, const Scorer& scorer, const SearchOptions& options,
                 const CallContext& context);

}  // namespace einloom

#endif  // ENGINE_EINSUM_SEARCH_H_
