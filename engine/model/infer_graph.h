// Finds the type and shape of every tensor of a graph without running it, by the operators' rules,
// and the elements of small tensors that follow from constants and shapes. What it finds holds in
// every run that succeeds, provided that no named size is 0. It believes what the file declares
// only where it has no rule: for inputs, and for the results of unknown operators.
#ifndef ENGINE_MODEL_INFER_GRAPH_H_
#define ENGINE_MODEL_INFER_GRAPH_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/model/services.h"

namespace einloom::model {

struct TensorFacts {
  std::optional<DType> dtype;
  std::optional<std::vector<graph::Dim>> dims;  // Absent if even the rank is unknown.
  std::optional<Tensor> value;
  // In place of a value: the row-major elements of a short list of sizes that is partly known.
  std::optional<std::vector<graph::Dim>> sizes;
};

struct GraphFacts {
  std::map<std::string, TensorFacts> tensors;  // All that this graph defines or returns.
  // By the position of a node, and then in the order of SubgraphsOf.
  std::map<size_t, std::vector<GraphFacts>> subgraphs;
  // A message for each node that can't run on such inputs. Its results count as an unknown
  // operator's. In a subgraph this need not be an error, since the subgraph may never run.
  std::vector<std::string> faults;
};

struct InferOptions {
  std::map<std::string, int64_t> dims;  // Sizes for named dimensions.
  bool defaults_are_constant = true;    // Whether no run replaces an input that has a default.
  int64_t max_folded_elements = 1024;   // For each input and result of a node that is computed.
};

// `graph` has no calls of local functions left. Throws Error if it is wired wrongly, if the facts
// don't fit the memory budget, or if the work is stopped.
GraphFacts InferGraph(const graph::Graph& graph, const Services& services,
                      const InferOptions& options = {});

}  // namespace einloom::model

#endif  // ENGINE_MODEL_INFER_GRAPH_H_
