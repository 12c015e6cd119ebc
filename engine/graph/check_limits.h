// Holds the parts of a graph to the limits of the request that this thread serves. Each function
// throws Error (kResourceExhausted).
#ifndef ENGINE_GRAPH_CHECK_LIMITS_H_
#define ENGINE_GRAPH_CHECK_LIMITS_H_

#include <cstdint>

#include "engine/graph/graph.h"

namespace einloom::graph {

void CheckNodeCount(int64_t nodes);

// The outermost graph has depth 0.
void CheckNesting(int64_t depth);

// The ranks of tensors among them, and not subgraphs.
void CheckAttributes(const Attributes& attributes);

// Its operands and results, and its attributes.
void CheckNode(const Node& node);

}  // namespace einloom::graph

#endif  // ENGINE_GRAPH_CHECK_LIMITS_H_
