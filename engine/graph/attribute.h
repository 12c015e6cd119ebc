// The settings of a node, of the kinds that ONNX has. Copies share tensors and subgraphs, so a pass
// that changes one puts a new one in its place.
#ifndef ENGINE_GRAPH_ATTRIBUTE_H_
#define ENGINE_GRAPH_ATTRIBUTE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "engine/core/tensor.h"

namespace einloom::graph {

struct Graph;

using Subgraph = std::shared_ptr<const Graph>;

using Attribute = std::variant<int64_t, double, std::string, Tensor, Subgraph, std::vector<int64_t>,
                               std::vector<double>, std::vector<std::string>, std::vector<Tensor>,
                               std::vector<Subgraph>>;

using Attributes = std::map<std::string, Attribute, std::less<>>;

}  // namespace einloom::graph

#endif  // ENGINE_GRAPH_ATTRIBUTE_H_
