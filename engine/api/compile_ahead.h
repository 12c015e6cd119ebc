// The part of the facade that compiles ahead of time. Whatever it is given becomes a graph first.
#ifndef ENGINE_API_COMPILE_AHEAD_H_
#define ENGINE_API_COMPILE_AHEAD_H_

#include "engine/api/compile_request.h"
#include "engine/api/domains.h"

namespace einloom {

CompiledCode CompileAhead(const CompileRequest& request, Domains& domains,
                          model::Services services);

}  // namespace einloom

#endif  // ENGINE_API_COMPILE_AHEAD_H_
