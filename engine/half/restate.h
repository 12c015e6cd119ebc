// Turns a report on a converted graph into one on the original's nodes and tensors, and adds what
// only the conversion knows: which constants it lost.
#ifndef ENGINE_HALF_RESTATE_H_
#define ENGINE_HALF_RESTATE_H_

#include "engine/half/convert.h"
#include "engine/ranges/graph_bounds.h"
#include "engine/ranges/requests.h"

namespace einloom::half {

// `wide` are the bounds of the graph before it was converted.
RangesReport Restate(RangesReport report, const Outline& outline, const Conversion& conversion,
                     const ranges::GraphBounds& wide);

}  // namespace einloom::half

#endif  // ENGINE_HALF_RESTATE_H_
