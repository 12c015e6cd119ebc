// Runs of a model on given inputs, and what they show of its tensors.
#ifndef ENGINE_RANGES_SAMPLES_H_
#define ENGINE_RANGES_SAMPLES_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/model/model.h"
#include "engine/ranges/problem.h"

namespace einloom::ranges {

// One feed for each sample, in which weights that were given a range are as in `stored`. Throws
// Error (kInvalidArgument) for an array that doesn't suit its input.
std::vector<Feed> SplitSamples(const std::vector<NamedTensor>& arrays, const Problem& problem,
                               const graph::Graph& stored, MemoryBudget* budget);

// The values that a tensor has, or may have.
struct Extent {
  Interval range;
  double least = kInfinity;  // Magnitude.
};

Extent Join(const Extent& a, const Extent& b);

using Extents = std::map<std::string, Extent>;

// It compiles the graph when it is first run. All that it is given must outlive it.
class Observer {
 public:
  Observer(const graph::Graph& graph, const model::Services& services);

  // Of the floats among the inputs and the results of the outermost graph's nodes. If they don't
  // fit the memory budget all at once, the graph is run several times.
  Extents Observe(const Feed& feed);
  Extents ObserveAll(const std::vector<Feed>& samples);

  // The tensors of these names, or with none the graph's outputs.
  std::vector<NamedTensor> Run(const Feed& feed, std::vector<std::string> names);

 private:
  const graph::Graph& graph_;
  const model::Services& services_;
  std::optional<model::Model> model_;
  std::vector<std::string> names_;
  size_t at_once_;
};

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SAMPLES_H_
