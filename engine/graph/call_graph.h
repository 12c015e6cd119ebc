// Which of a model's local functions call which. Functions are known by their positions.
#ifndef ENGINE_GRAPH_CALL_GRAPH_H_
#define ENGINE_GRAPH_CALL_GRAPH_H_

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "engine/graph/model.h"

namespace einloom::graph {

// Those of its body, and of the graphs among its attributes' defaults.
void VisitNodesOf(const Function& function, const std::function<void(const Node&)>& visit);

class CallGraph {
 public:
  explicit CallGraph(const std::vector<Function>& functions);

  // The first, if several have its name.
  std::optional<size_t> CalleeOf(const Node& node) const;

  // Each function after all that call it. One that a recursive function reaches is left out.
  std::vector<size_t> CallersFirst() const;

  // Directly or not.
  std::vector<size_t> CalledFrom(const Graph& graph) const;

 private:
  std::map<std::tuple<std::string, std::string, std::string>, size_t> positions_;
  std::vector<std::vector<size_t>> callees_;  // Once for each call.
};

}  // namespace einloom::graph

#endif  // ENGINE_GRAPH_CALL_GRAPH_H_
