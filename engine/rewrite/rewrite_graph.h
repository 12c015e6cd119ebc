// Rewrites the Einsum nodes of one graph, but not those of its subgraphs.
#ifndef ENGINE_REWRITE_REWRITE_GRAPH_H_
#define ENGINE_REWRITE_REWRITE_GRAPH_H_

#include <vector>

#include "engine/rewrite/network.h"
#include "engine/rewrite/node_writer.h"

namespace einloom::rewrite {

struct GraphSetting {
  const RewriteOptions& options;
  NameSet& taken;  // All the names in the model.
  std::vector<EinsumReport>& reports;
  int64_t opset = 0;
  bool has_initializers = true;
  std::string function;
  bool always_runs = false;  // So that a wrong node is an error.
};

void RewriteGraph(graph::Graph& graph, const FactsOf& facts, const GraphSetting& setting);

}  // namespace einloom::rewrite

#endif  // ENGINE_REWRITE_REWRITE_GRAPH_H_
