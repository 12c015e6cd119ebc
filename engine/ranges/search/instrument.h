// Makes, from a model's graph, the graphs that the search runs.
#ifndef ENGINE_RANGES_SEARCH_INSTRUMENT_H_
#define ENGINE_RANGES_SEARCH_INSTRUMENT_H_

#include <optional>
#include <string>
#include <vector>

#include "engine/ranges/graph_bounds.h"
#include "engine/ranges/search/dataflow.h"

namespace einloom::ranges {

// Names of float64 tensors, whose sums count the times that a node in a subgraph has failed.
struct Counters {
  std::string from_finite;  // It made NaN or Inf from finite operands.
  std::string new_nan;      // It made NaN from operands that had none.
};

struct ProbeOptions {
  bool wide_sums = false;  // The nodes that add many float32 terms do it in float64.
  // Keep only this node and what it depends on, for a run or two that can't wait for the compiler.
  std::optional<size_t> up_to;
};

struct Instrumented {
  graph::Graph graph;
  std::vector<bool> runs;          // For each node of the original.
  std::vector<Counters> counters;  // For each suspect. Empty unless it is nested and can run.
};

// Leaves out the nodes that can't run, and the nodes and outputs that depend on them.
Instrumented Instrument(const graph::Graph& graph, const Dataflow& flow, const GraphBounds& bounds,
                        const model::DomainFinder& find_domain, const ProbeOptions& options);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SEARCH_INSTRUMENT_H_
