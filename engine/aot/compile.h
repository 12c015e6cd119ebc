// Compiles a graph into machine code that runs without einloom. See docs/how-to/compiling.md.
#ifndef ENGINE_AOT_COMPILE_H_
#define ENGINE_AOT_COMPILE_H_

#include "engine/aot/settings.h"
#include "engine/model/services.h"

namespace einloom::aot {

// `graph` has no calls of local functions left. Throws Error (kInvalidArgument) for a wrong setting
// or graph, and for a node that can't be compiled ahead of time, which it names. Any
// `memory_limit` is for the bytes of a call's arrays, weights and workspace together.
CompiledCode Compile(graph::Graph graph, const CompileSettings& settings,
                     const model::Services& services, int64_t memory_limit = 0);

}  // namespace einloom::aot

#endif  // ENGINE_AOT_COMPILE_H_
