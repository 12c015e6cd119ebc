// Checks how a graph is wired, and finds an order in which its nodes can run. It looks only at
// names: whether operators exist and types agree is for those who know the operators.
#ifndef ENGINE_GRAPH_ORDER_H_
#define ENGINE_GRAPH_ORDER_H_

#include <cstddef>
#include <map>
#include <vector>

#include "engine/graph/graph.h"

namespace einloom::graph {

// Positions in `graph.nodes`, each after the nodes that write what it or its subgraphs read. Nodes
// that are in such an order already stay in it.
//
// Throws Error (kInvalidArgument) if, here or in a subgraph, a name is undefined or defined twice,
// or nodes form a cycle. A subgraph sees the names of the graphs around it, unless it defines the
// same name itself.
std::vector<size_t> TopologicalOrder(const Graph& graph);

// The same for the graph and each of its subgraphs.
using Orders = std::map<const Graph*, std::vector<size_t>>;
Orders TopologicalOrders(const Graph& graph);

}  // namespace einloom::graph

#endif  // ENGINE_GRAPH_ORDER_H_
