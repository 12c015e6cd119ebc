// What converting a graph to a 16-bit float needs to know of it, found once: its nodes and tensors,
// numbered through all the subgraphs, and which of them can change their type. "Wide" is float32,
// and "narrow" is the 16-bit type.
#ifndef ENGINE_HALF_OUTLINE_H_
#define ENGINE_HALF_OUTLINE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/model/services.h"

namespace einloom::half {

inline constexpr int kNone = -1;

// The elements of a float32 initializer, Constant or ConstantOfShape.
struct Literal {
  Tensor narrow;
  bool vanishes = false;   // It has no 0, but gets one.
  bool overflows = false;  // A finite element becomes infinite.
  bool overflows_up = false;
  double least = 0;  // The least and the greatest magnitude of the finite elements.
  double most = 0;
};

struct Value {
  std::string name;
  std::optional<DType> dtype;
  int producer = kNone;
  std::vector<int> readers;  // The nodes of its own graph that read it, or whose subgraphs do.
  std::optional<Literal> literal;

  bool IsWide() const { return dtype == DType::kFloat32; }
};

struct Scope {
  const graph::Graph* graph = nullptr;
  std::vector<int> nodes;  // In the order of running.
  std::vector<int> outputs;
  std::map<std::string, int> values;  // Those that it defines.
};

struct NodeInfo {
  enum class Takes : uint8_t { kOwnType, kWide, kEither };

  const graph::Node* node = nullptr;
  int outermost = kNone;    // Itself, or the node of the outermost graph that holds it.
  std::vector<int> inputs;  // kNone for one that is left out.
  std::vector<Takes> takes;
  std::vector<int> outputs;
  std::vector<bool> narrows;  // For each output, whether it is narrow when the node is.
  std::vector<Scope> bodies;  // In the order of SubgraphsOf.
  std::vector<int> reads;     // Its inputs, and what its subgraphs take from around it.
  graph::Attributes changes;  // The attributes that it has when it is narrow, where they differ.
  bool converts = false;
  std::string obstacle;  // Why not, if it has wide tensors.
  // It sums products of what has been summed before. That is where intervals grow far beyond the
  // values, and where float32 costs the most.
  bool deep = false;

  const std::string& name() const;
  bool CanBeKept() const { return converts || !bodies.empty(); }
};

struct Outline {
  DType narrow = DType::kFloat16;
  const graph::Graph* stored = nullptr;
  Scope top;
  std::vector<NodeInfo> nodes;
  std::vector<Value> values;
  // No name in the graph contains these. A converted graph's new names end in them.
  std::string narrow_suffix;
  std::string wide_suffix;
  std::string cast_suffix;

  // Of a name in a converted graph, or of a text that has such names.
  std::string Original(std::string text) const;
};

bool SumsProducts(const graph::Node& node);

// `posed` is `stored` as PoseProblem leaves it, and both must outlive the result. Throws Error
// (kInvalidArgument) if the opset can't express the type at all.
Outline MakeOutline(const graph::Graph& posed, const graph::Graph& stored, DType narrow,
                    const model::Services& services);

}  // namespace einloom::half

#endif  // ENGINE_HALF_OUTLINE_H_
