// Bounds for the results of one node that is not an If or a Loop.
#ifndef ENGINE_RANGES_WALK_BOUND_NODE_H_
#define ENGINE_RANGES_WALK_BOUND_NODE_H_

#include <string>
#include <vector>

#include "engine/model/wiring.h"
#include "engine/ranges/peer/peer.h"
#include "engine/ranges/walk/values.h"

namespace einloom::ranges {

struct NodeBounds {
  Values results;  // One for each output, or an empty one for an output that is left out.
  std::vector<const ops::Primitive*> primitives = {};  // That were made for them.
  std::string why_unknown = {};                        // Empty unless they may be anything.
  std::string_view peer_note = {};  // If only ONNX Runtime may spoil them, what it does.
};

// `graph` is the one that has the node. If the node is not `certain` to run, one that refuses its
// inputs is no error. An ops::Evaluator must be serving this thread.
NodeBounds BoundNode(const model::Op& op, const Values& inputs, const graph::Graph& graph,
                     bool certain, const ValueMaker& maker, const peer::Surroundings& around,
                     const model::Services& services);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_WALK_BOUND_NODE_H_
