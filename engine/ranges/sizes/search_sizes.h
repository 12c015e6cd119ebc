// Looks for witnesses in a problem with ranges of sizes, by searching at a few fixed sizes: those
// of the hints, and those at which the bounds have suspects.
#ifndef ENGINE_RANGES_SIZES_SEARCH_SIZES_H_
#define ENGINE_RANGES_SIZES_SEARCH_SIZES_H_

#include <vector>

#include "engine/ranges/search/witness_search.h"
#include "engine/ranges/sizes/cover.h"

namespace einloom::ranges {

struct ConfirmedAtSizes {
  Confirmed confirmed;  // By the positions in the suspects of the whole range.
  NamedSizes sizes;     // Of its witness.
};

// Each suspect that fails takes the chain that it has at the size where it did.
ConfirmedAtSizes SearchAtSizes(const Problem& problem, SizedBounds& sized, double seconds,
                               const std::vector<Feed>& hints, const model::Services& services);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SIZES_SEARCH_SIZES_H_
