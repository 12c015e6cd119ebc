// Finds the overflows that a 16-bit run can't show, because an earlier fault has made NaN of their
// operands. The original model's values on the samples still show them.
#ifndef ENGINE_HALF_HIDDEN_OVERFLOWS_H_
#define ENGINE_HALF_HIDDEN_OVERFLOWS_H_

#include <vector>

#include "engine/half/outline.h"
#include "engine/ranges/samples.h"

namespace einloom::half {

// `report` is on the model with every node converted that can be, in the original's names. If it
// has a defect, it gains one for each such node whose operands fit the type on a sample in range,
// and whose result doesn't. `original` runs the problem's graph.
// `on_all` is what the original had on all the samples.
void AddHiddenOverflows(RangesReport& report, const Outline& outline,
                        const std::vector<ranges::Feed>& samples, const ranges::Extents& on_all,
                        ranges::Observer& original);

}  // namespace einloom::half

#endif  // ENGINE_HALF_HIDDEN_OVERFLOWS_H_
