// Writes out the registered operators of a model and rewrites its Einsum nodes, in its subgraphs
// and local functions too. The result is right for every size of the symbolic dimensions, has the
// same opsets, and keeps all else as it was.
#ifndef ENGINE_REWRITE_REWRITE_H_
#define ENGINE_REWRITE_REWRITE_H_

#include <vector>

#include "engine/graph/model.h"
#include "engine/model/services.h"
#include "engine/rewrite/requests.h"

namespace einloom::rewrite {

// Gives a report for each such node. Throws Error (kInvalidArgument) if the model is wired
// wrongly, if an equation of the outermost graph disagrees with its operands, or if the model has
// no dimension of a name in `options.dims`, whose sizes must be 1 or more.
std::vector<EinsumReport> RewriteEinsums(graph::Model& model, const RewriteOptions& options,
                                         const model::Services& services);

}  // namespace einloom::rewrite

#endif  // ENGINE_REWRITE_REWRITE_H_
