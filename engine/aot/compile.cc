#include "engine/aot/compile.h"

#include "base/refuse.h"

namespace einloom::aot {

CompiledCode Compile(graph::Graph, const CompileSettings&, const model::Services&) {
  Refuse("unwritten");
}

}  // namespace einloom::aot
