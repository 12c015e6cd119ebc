// The values and the derivatives of a map, worked out from its code in float64. They are for
// steering a search, so nothing is rounded to a narrower float, a rounding to integers has the
// slope 1, and a clamp keeps a faint slope where it is flat.
#ifndef ENGINE_RANGES_SEARCH_MAP_SLOPES_H_
#define ENGINE_RANGES_SEARCH_MAP_SLOPES_H_

#include <span>
#include <vector>

#include "engine/ranges/terms/map_code.h"

namespace einloom::ranges {

// Each has a number for each element of the map.
using Columns = std::vector<std::span<double>>;

void EvaluateMap(const MapCode& code, const Columns& inputs, std::span<double> result);

// Adds `adjoint`, times the derivative by each input, to that input's `sums`, unless they are
// empty.
void DifferentiateMap(const MapCode& code, const Columns& inputs, std::span<const double> adjoint,
                      const Columns& sums);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SEARCH_MAP_SLOPES_H_
