// Looks for inputs in range on which the suspects do fail. It goes on until each is confirmed, or
// has met every input that it depends on, or the time runs out. Its trials come in a fixed order,
// so more time only adds to what it finds.
#ifndef ENGINE_RANGES_SEARCH_WITNESS_SEARCH_H_
#define ENGINE_RANGES_SEARCH_WITNESS_SEARCH_H_

#include <map>
#include <vector>

#include "engine/ranges/search/probe.h"

namespace einloom::ranges {

struct Confirmed {
  std::map<size_t, Failure> failures;  // By the position of the suspect.
  Feed witness;                        // For the first of them.
  std::vector<Feed> feeds;             // The first few that showed a new one.
};

// A model that doesn't fit the memory budget or can't run confirms nothing.
Confirmed SearchForWitnesses(const Subject& subject, double seconds,
                             const std::vector<Feed>& hints);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SEARCH_WITNESS_SEARCH_H_
