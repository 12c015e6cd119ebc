// Replaces each Scan and SequenceMap by a Loop, so that inference, the compiler and the bounds know
// only one kind of repetition.
#ifndef ENGINE_GRAPH_REWRITE_AS_LOOPS_H_
#define ENGINE_GRAPH_REWRITE_AS_LOOPS_H_

#include "engine/graph/graph.h"

namespace einloom::graph {

// Calls must have been inlined. Tensors keep their names, and the new nodes are valid in the opset
// of the one that they replace. Throws Error (kInvalidArgument) if a node doesn't fit its body.
Graph RewriteAsLoops(Graph graph);

}  // namespace einloom::graph

#endif  // ENGINE_GRAPH_REWRITE_AS_LOOPS_H_
