// Where the error of a conversion arises: both graphs run on one feed, and each node's results are
// compared.
#ifndef ENGINE_HALF_NODE_ERRORS_H_
#define ENGINE_HALF_NODE_ERRORS_H_

#include <vector>

#include "engine/half/convert.h"
#include "engine/half/work.h"
#include "engine/ranges/samples.h"

namespace einloom::half {

struct Comparison {
  const Outline& outline;
  const Conversion& conversion;
  const std::vector<Work>& work;
  ranges::Observer& original;
  ranges::Observer& converted;
};

// For the nodes of the outermost graph that work on floats and are no constants. Without a feed, or
// if the graphs can't run on it, their errors are 0.
std::vector<NodeError> ListNodeErrors(const Comparison& graphs, const ranges::Feed* feed);

}  // namespace einloom::half

#endif  // ENGINE_HALF_NODE_ERRORS_H_
