// A model together with the inputs that a question about it allows.
#ifndef ENGINE_RANGES_PROBLEM_H_
#define ENGINE_RANGES_PROBLEM_H_

#include <map>
#include <string>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/model/services.h"
#include "engine/ranges/graph_bounds.h"
#include "engine/ranges/requests.h"

namespace einloom::ranges {

struct Problem {
  // It has no calls of local functions. Weights that were given a range are inputs of it.
  graph::Graph graph;
  std::vector<Assumption> inputs;  // Their ends are values of their types.
  int64_t max_blocks = kDefaultMaxBlocks;
  SizeRanges dim_ranges = {};  // Of the names in Assumption::dims.
};

// Throws Error (kInvalidArgument) for a range or a size that is missing or wrong, naming the input
// and the flag to add.
Problem PoseProblem(graph::Graph graph, const RangesRequest& request);

// The same inputs with no range of sizes left. A name that `sizes` lacks stays at its greatest.
std::vector<Assumption> AtSizes(const std::vector<Assumption>& inputs,
                                const std::map<std::string, int64_t>& sizes);

// One walk through the graph, on `inputs`, whose shapes are the greatest of those in `sizes`.
GraphBounds BoundInputs(const Problem& problem, const std::vector<Assumption>& inputs,
                        OpenSizes& sizes, const model::Services& services);

// With ranges of sizes the bounds hold for all of them, and the tensors have no blocks.
GraphBounds BoundProblem(const Problem& problem, const model::Services& services);

// The values of each input, for one run of a model.
using Feed = std::vector<NamedTensor>;

// Bounds the model, searches for witnesses, and reports the first causes. The search tries `hints`
// first, where they lie in range. They and the witnesses may have any sizes in range. `witnesses`
// gains the inputs on which the first few suspects were seen to fail.
RangesReport Judge(const Problem& problem, double search_seconds, const std::vector<Feed>& hints,
                   const model::Services& services, std::vector<Feed>* witnesses = nullptr);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_PROBLEM_H_
