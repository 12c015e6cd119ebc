// Tells sequences from tensors, which inference doesn't: it sees a sequence as a tensor of the
// items' type and of unknown rank.
#ifndef ENGINE_GRAPH_FIND_SEQUENCES_H_
#define ENGINE_GRAPH_FIND_SEQUENCES_H_

#include <string>
#include <unordered_set>

#include "engine/graph/graph.h"

namespace einloom::graph {

// The names that stand for a sequence, here or in any subgraph. Calls must have been inlined.
std::unordered_set<std::string> FindSequences(const Graph& graph);

}  // namespace einloom::graph

#endif  // ENGINE_GRAPH_FIND_SEQUENCES_H_
