// Goes through a graph together with its subgraphs, and looks into its nodes.
#ifndef ENGINE_GRAPH_VISIT_H_
#define ENGINE_GRAPH_VISIT_H_

#include <algorithm>
#include <string_view>
#include <variant>
#include <vector>

#include "base/call_scope.h"
#include "engine/graph/graph.h"

namespace einloom::graph {

// Whether it is this one of ONNX's own operators.
inline bool Is(const Node& node, std::string_view op_type) {
  return node.domain.empty() && node.op_type == op_type;
}

// Null if it is absent or of another type.
template <typename T>
const T* FindAttribute(const Attributes& attributes, std::string_view name) {
  const auto found = attributes.find(name);
  return found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
}

// Whether it has an attribute that each call of its function sets.
inline bool HasReferences(const Node& node) {
  return std::ranges::any_of(node.notes,
                             [](const auto& note) { return !note.second.reference.empty(); });
}

template <typename Visit>
void VisitGraphs(const Graph& graph, const Visit& visit) {
  visit(graph);
  for (const Node& node : graph.nodes) {
    Poll();
    for (const Graph* subgraph : SubgraphsOf(node)) VisitGraphs(*subgraph, visit);
  }
}

template <typename Visit>
void VisitNodes(const Graph& graph, const Visit& visit) {
  VisitGraphs(graph, [&](const Graph& each) { std::ranges::for_each(each.nodes, visit); });
}

// Only those in the attributes themselves.
template <typename Attributes, typename Visit>
void VisitSubgraphs(Attributes& attributes, const Visit& visit) {
  for (auto& [name, attribute] : attributes) {
    if (auto* one = std::get_if<Subgraph>(&attribute)) visit(*one);
    if (auto* many = std::get_if<std::vector<Subgraph>>(&attribute))
      std::ranges::for_each(*many, visit);
  }
}

// Subgraphs are shared between copies of a graph, so each is copied before `change` gets it.
template <typename Change>
void ChangeSubgraphs(Attributes& attributes, const Change& change) {
  VisitSubgraphs(attributes, [&](Subgraph& subgraph) {
    const auto copy = std::make_shared<Graph>(*subgraph);
    change(*copy);
    subgraph = copy;
  });
}

}  // namespace einloom::graph

#endif  // ENGINE_GRAPH_VISIT_H_
