// Replaces the nodes of registered operators by ONNX's own, for runtimes that lack those. It takes
// the operators that have a body on whole arrays or an einsum, in one graph but not its subgraphs.
#ifndef ENGINE_REWRITE_WRITE_OUT_H_
#define ENGINE_REWRITE_WRITE_OUT_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "engine/model/wiring.h"
#include "engine/rewrite/rewrite_graph.h"

namespace einloom::rewrite {

// Gives nothing unless the node is one of a registered operator.
using OperatorFinder = std::function<std::optional<model::Operator>(const graph::Node&)>;

// Adds a report for each such node, with its operator's name as the equation. Returns whether it
// has replaced any.
bool WriteOutOperators(graph::Graph& graph, const FactsOf& facts, const GraphSetting& setting,
                       const OperatorFinder& find, const model::Services& services);

}  // namespace einloom::rewrite

#endif  // ENGINE_REWRITE_WRITE_OUT_H_
