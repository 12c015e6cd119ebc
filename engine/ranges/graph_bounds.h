// Bounds for every tensor of a graph, and the nodes that they don't clear of making NaN or Inf.
// Both cover einloom and ONNX Runtime.
#ifndef ENGINE_RANGES_GRAPH_BOUNDS_H_
#define ENGINE_RANGES_GRAPH_BOUNDS_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/model/services.h"
#include "engine/ranges/abstract_tensor.h"

namespace einloom::ranges {

class OpenSizes;

struct TensorBounds {
  std::optional<DType> dtype;  // Absent after an unknown operator.
  Interval hull;
  // Absent if the shape is unknown, is open, or depends on elements. Constants have them only if
  // they are outputs of the graph.
  std::optional<AbstractTensor> blocks;
  bool constant = false;
  // The hull in the runs in which no node before it made NaN or Inf.
  Interval unspoilt;
};

// A tensor on the way to a suspect, with its unspoilt hull.
struct Link {
  std::string node;  // Empty for an input or a constant.
  std::string op_type;
  std::string tensor;
  Interval range;
};

// A node that may make NaN or Inf although no node before it has.
struct Suspect {
  std::string node;  // One with no name goes by its first output.
  std::string op_type;
  std::string tensor;  // The output at fault.
  size_t outer = 0;    // The position in Graph::nodes of itself, or of the If or Loop around it.
  bool nested = false;
  Causes causes = 0;
  std::string why_unknown;  // For kNothingKnown.
  // What ONNX Runtime does otherwise than einloom, if that may be the cause. It is a literal.
  std::string_view peer_note = {};
  // Ends with the operand at fault. Each is an input of the node of the next.
  std::vector<Link> chain;
  // An operand has reached its type's limit through an earlier suspect.
  bool follows = false;
  bool masked = false;  // It is proved that no output of the graph is spoilt by it.
};

struct GraphBounds {
  // The inputs, and the outputs of the outermost graph's nodes. The graph's outputs are all here.
  std::map<std::string, TensorBounds> tensors;
  std::vector<Suspect> suspects;  // In the order of running. With none, the graph is safe.
  double work = 0;                // What it cost, in blocks that were made or their like.
};

// `graph` has no calls of local functions left, and `inputs` has each of its inputs that has no
// default. Throws Error (kInvalidArgument) for a graph that is wired wrongly, or for a node that
// refuses its inputs' shapes. An operator that can't run gives Anything. `weights` names the
// inputs that are constants in the model that will run. With `sizes`, the inputs have their
// greatest shapes, the bounds hold for the box that it is left with, and SymbolFixed may be thrown.
GraphBounds BoundGraph(const graph::Graph& graph,
                       const std::map<std::string, AbstractTensor>& inputs,
                       const std::set<std::string>& weights, int64_t max_blocks,
                       const model::Services& services, OpenSizes* sizes = nullptr);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_GRAPH_BOUNDS_H_
