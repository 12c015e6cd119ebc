// Makes a graph that has narrow types fit to be run or analysed. Their initializers and Constants
// become tensors of their carriers, and each node that makes such a type gets its number in an
// attribute, by which it rounds. The result is no longer valid ONNX, so it must not be written.
#ifndef ENGINE_GRAPH_WIDEN_NARROW_TYPES_H_
#define ENGINE_GRAPH_WIDEN_NARROW_TYPES_H_

#include "engine/core/memory_budget.h"
#include "engine/graph/graph.h"

namespace einloom::graph {

// Whether it stores or makes a tensor of a narrow type, here or in a subgraph.
bool HasNarrowTypes(const Graph& graph);

// The graph's functions have been inlined. Inputs and outputs of narrow types, a subgraph's too,
// are left unsupported. New tensors are charged to `budget`, if there is one. Throws Error
// (kInvalidArgument) if a tensor is damaged, or if a node would compute with one.
Graph WidenNarrowTypes(Graph graph, MemoryBudget* budget);

}  // namespace einloom::graph

#endif  // ENGINE_GRAPH_WIDEN_NARROW_TYPES_H_
