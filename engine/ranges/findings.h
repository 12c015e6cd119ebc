// Turns the suspects, and what the search saw of them, into a short list of first causes.
#ifndef ENGINE_RANGES_FINDINGS_H_
#define ENGINE_RANGES_FINDINGS_H_

#include <vector>

#include "engine/ranges/search/witness_search.h"

namespace einloom::ranges {

ValueRange RangeOf(const Interval& interval);

// Defects come first. It is empty only if there are no suspects.
std::vector<Finding> ListFindings(const Subject& subject, const Confirmed& confirmed);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_FINDINGS_H_
