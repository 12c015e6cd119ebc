#include "engine/aot/einsum_graph.h"

#include "base/refuse.h"

namespace einloom::aot {

graph::Graph GraphOf(const Einsum&, const std::map<std::string, int64_t>&, const model::Services&) {
  Refuse("unwritten");
}

}  // namespace einloom::aot
