// Replaces each call of a local function by the function's nodes.
#ifndef ENGINE_GRAPH_INLINE_FUNCTIONS_H_
#define ENGINE_GRAPH_INLINE_FUNCTIONS_H_

#include "engine/graph/graph.h"
#include "engine/graph/model.h"

namespace einloom::graph {

// The model's graph with no calls left, in subgraphs either. Its own tensors keep their names. It
// gains the opsets that only functions import. Weights are shared, not copied.
//
// Throws Error: kInvalidArgument if a function calls itself or a call doesn't fit its function, and
// kResourceExhausted past the CallScope's limits on nodes and nesting.
Graph InlineFunctions(const Model& model);

}  // namespace einloom::graph

#endif  // ENGINE_GRAPH_INLINE_FUNCTIONS_H_
