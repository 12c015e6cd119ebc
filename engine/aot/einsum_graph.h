// An einsum with its plan, as a graph.
#ifndef ENGINE_AOT_EINSUM_GRAPH_H_
#define ENGINE_AOT_EINSUM_GRAPH_H_

#include <optional>
#include <vector>

#include "engine/einsum/plan.h"
#include "engine/graph/graph.h"
#include "engine/model/services.h"
#include "engine/registry/infer.h"

namespace einloom::aot {

struct Einsum {
  Subscripts subscripts;
  // Each is a constant, or a type whose sizes are numbers or names. None may be absent.
  std::vector<std::optional<registry::TensorType>> operands;
  PlanOptions options;
};

// Operand `i` is the input "operand{i}", unless it is a constant, and the output is "result". The
// path is searched for with `dims` as the sizes of those names. The graph is to be compiled with
// `services`, which from now on find its one operator and its plan.
graph::Graph GraphOf(const Einsum& einsum, const std::map<std::string, int64_t>& dims,
                     model::Services& services);

}  // namespace einloom::aot

#endif  // ENGINE_AOT_EINSUM_GRAPH_H_
