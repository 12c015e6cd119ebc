// Answers a request that has `as`: it judges the graph in the 16-bit type, chooses the nodes to
// keep in float32, and judges the mix.
#ifndef ENGINE_HALF_MIX_H_
#define ENGINE_HALF_MIX_H_

#include <optional>
#include <vector>

#include "engine/ranges/problem.h"
#include "engine/ranges/samples.h"

namespace einloom::half {

struct Task {
  const ranges::Problem& problem;
  const graph::Graph& stored;  // From which it was posed.
  const RangesRequest& request;
  const std::vector<ranges::Feed>& samples;
  const ranges::Extents& seen;  // On those.
};

struct Mix {
  RangesResult result;
  std::optional<graph::Graph> graph;  // If the request has `convert`.
};

// `original` runs the problem's graph.
Mix MixPrecisions(const Task& task, ranges::Observer& original, const model::Services& services);

}  // namespace einloom::half

#endif  // ENGINE_HALF_MIX_H_
