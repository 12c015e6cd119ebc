// Bounds for the nodes with open sizes whose definitions would fix those, since they unroll or are
// opaque kernels. A run at a smaller size is a part of a run at the greatest.
#ifndef ENGINE_RANGES_WALK_BOUND_PADDED_H_
#define ENGINE_RANGES_WALK_BOUND_PADDED_H_

#include <functional>
#include <optional>

#include "engine/ranges/walk/bound_node.h"

namespace einloom::ranges {

// Nothing for any other node. `lower` bounds the node on other inputs.
std::optional<NodeBounds> BoundPadded(const model::Op& op, const ops::Terms& inputs,
                                      const ValueMaker& maker,
                                      const std::function<NodeBounds(const ops::Terms&)>& lower);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_WALK_BOUND_PADDED_H_
