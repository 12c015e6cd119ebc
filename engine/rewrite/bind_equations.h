// An Einsum in a local function may take its equation from an attribute that each call sets. This
// writes the equations in, so that the nodes can be rewritten. A function that is called with
// several gets a copy for each, and the first keeps its name. The model means what it did.
#ifndef ENGINE_REWRITE_BIND_EQUATIONS_H_
#define ENGINE_REWRITE_BIND_EQUATIONS_H_

#include "engine/graph/model.h"

namespace einloom::rewrite {

// Throws Error (kResourceExhausted) if the copies pass the CallScope's limit on nodes.
void BindEquations(graph::Model& model);

}  // namespace einloom::rewrite

#endif  // ENGINE_REWRITE_BIND_EQUATIONS_H_
