// Computes one node on constants, as compute mode does.
#ifndef ENGINE_MODEL_FOLD_NODE_H_
#define ENGINE_MODEL_FOLD_NODE_H_

#include <optional>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/model/services.h"

namespace einloom::model {

// `opset` is that of the node's domain. The results are row-major. Throws Error if the node is
// wrong, is unknown, or is an If or a Loop.
std::vector<Tensor> FoldNode(const graph::Node& node, int64_t opset,
                             const std::vector<std::optional<Tensor>>& inputs,
                             const Services& services, const CallContext& context);

}  // namespace einloom::model

#endif  // ENGINE_MODEL_FOLD_NODE_H_
