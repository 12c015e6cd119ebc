// Which nodes of a graph feed which. An If or a Loop counts as one node, which reads all that its
// subgraphs take from around them.
#ifndef ENGINE_RANGES_SEARCH_DATAFLOW_H_
#define ENGINE_RANGES_SEARCH_DATAFLOW_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/graph/graph.h"

namespace einloom::ranges {

// Nodes go by their positions in Graph::nodes. It points into the graph.
class Dataflow {
 public:
  explicit Dataflow(const graph::Graph& graph);

  const std::vector<size_t>& order() const { return order_; }
  const std::vector<std::string_view>& Reads(size_t node) const { return reads_[node]; }

  // For each node, whether it is one of `nodes` or depends on one.
  std::vector<bool> After(const std::vector<size_t>& nodes) const;
  // For each node, whether it is `node` or `node` depends on it.
  std::vector<bool> Before(size_t node) const;
  // Whether a node of such a set writes the tensor.
  bool Writes(const std::vector<bool>& nodes, std::string_view tensor) const;

 private:
  std::vector<size_t> order_;
  std::vector<std::vector<std::string_view>> reads_;
  std::vector<std::vector<size_t>> feeders_;
  std::unordered_map<std::string_view, size_t> writers_;
};

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SEARCH_DATAFLOW_H_
