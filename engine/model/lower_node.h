// From a node to Terms: its rule infers the results, its definition or its body makes them, and the
// two have to agree.
#ifndef ENGINE_MODEL_LOWER_NODE_H_
#define ENGINE_MODEL_LOWER_NODE_H_

#include <vector>

#include "engine/model/live.h"
#include "engine/model/wiring.h"

namespace einloom::model {

// The positions of the inputs that have to be known for LowerNode, and aren't.
std::vector<size_t> InputsToKnow(const graph::Node& node, const Operator& op,
                                 const ops::Terms& inputs);

// For each output of a node that is run apart, the axes whose sizes may differ between runs.
std::vector<AxisSet> OpenAxesOfResults(const graph::Node& node, const Operator& op,
                                       const ops::Terms& inputs);

// One for each output up to the last that has a name. An Evaluator must be serving this thread.
ops::Terms LowerNode(const graph::Node& node, const Operator& op, ops::Terms inputs,
                     const Services& services);

}  // namespace einloom::model

#endif  // ENGINE_MODEL_LOWER_NODE_H_
