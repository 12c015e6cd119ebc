// Finds a good tree for one scorer: exactly if the operands are few, and otherwise by annealing
// trees of several kinds, for as long as the contraction is worth.
#ifndef ENGINE_EINSUM_SEARCH_H_
#define ENGINE_EINSUM_SEARCH_H_

#include <functional>

#include "base/cancellation.h"
#include "engine/einsum/network.h"
#include "engine/einsum/rounds.h"

namespace einloom {

// The network has at least two operands. The result may not fit the scorer's room, and is no worse
// than the greedy tree or than `start`, if there is one. `on_better` may be empty; it is told of
// each round that improves on the best tree.
Candidate Search(const Network& network, const Scorer& scorer, const Steps* start,
                 const SearchOptions& options, const CallContext& context,
                 const std::function<void(const Steps&)>& on_better = {});

// No kind is best on all networks, and annealing seldom finds its way from one to another.
enum class StartingTree : uint8_t { kSweep, kPartition, kGreedy, kElimination };

// Builds random trees until `work` is spent, and at least one.
Candidate BestOfKind(StartingTree kind, const Network& network, const Scorer& scorer, int64_t work,
                     SearchTrial& trial);

// One trial's worth of improvement to `start`. The result is no worse.
Candidate Refine(const Network& network, const Scorer& scorer, const Steps& start, int64_t work,
                 double temperature, SearchTrial& trial);

}  // namespace einloom

#endif  // ENGINE_EINSUM_SEARCH_H_
