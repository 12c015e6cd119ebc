// The places where the bounds in float32 show that 16 bits can't give the right answer, although
// the answer may be finite. A run could miss them, since they need not show on every input. After
// a deep node the bounds say too little, so nothing is found there.
#ifndef ENGINE_HALF_HAZARDS_H_
#define ENGINE_HALF_HAZARDS_H_

#include "engine/half/convert.h"
#include "engine/ranges/graph_bounds.h"

namespace einloom::half {

Reasons FindHazards(const Outline& outline, const ranges::GraphBounds& wide, double tolerance);

}  // namespace einloom::half

#endif  // ENGINE_HALF_HAZARDS_H_
