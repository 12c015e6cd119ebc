// Sizes that are likely to lie just outside a region, where a lowering may go another way.
#ifndef ENGINE_AOT_PROBES_H_
#define ENGINE_AOT_PROBES_H_

#include <cstddef>
#include <functional>

#include "engine/aot/region.h"

namespace einloom::aot {

// Where a search starts. The sizes differ, so that none are equal by chance.
Point UsualPoint(size_t sizes);

// From the region's example it moves each size, and each set of equal ones, to the small values and
// to both sides of each condition's border. It moves pairs to solve equations of several sizes.
// None is in the region, and none is past a bound of 2^24 or more, which stands for the largest
// size that a float32 or an int32 holds, or for a slice's "to the end".
void VisitProbes(const Region& region, const std::function<void(const Point&)>& visit);

}  // namespace einloom::aot

#endif  // ENGINE_AOT_PROBES_H_
