// Turns the float32 of a graph into a 16-bit float, but for some nodes. Inputs and outputs keep
// their names and types. A tensor that is needed in both types is cast once, where it is made.
#ifndef ENGINE_HALF_CONVERT_H_
#define ENGINE_HALF_CONVERT_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/half/outline.h"

namespace einloom::half {

// Nodes of the outermost graph. An If or a Loop is kept with all that is in it.
using Kept = std::set<int>;
// The same, each with why it is kept.
using Reasons = std::map<int, std::string>;

struct Conversion {
  graph::Graph graph;  // Its nodes are in the order of running.
  // For each of graph.nodes, the node that it stands for. For a Cast that is the one whose result
  // it casts, or kNone.
  std::vector<int> origins;
  std::map<std::string, int> casts;  // By the name of each new Cast, the value that it casts.
  std::vector<std::string> names;    // For each value of the outline, as it is made.
  std::vector<bool> narrow;          // For each node of the outline.
};

enum class Weights : uint8_t {
  kPosed,   // Those that were given a range are inputs.
  kStored,  // The inputs and initializers are those of Outline::stored.
};

Conversion Convert(const Outline& outline, const Kept& kept, Weights weights);

}  // namespace einloom::half

#endif  // ENGINE_HALF_CONVERT_H_
