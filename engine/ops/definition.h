// The definitions of ONNX's operators. Each has a description in od/domains/onnx, whose rule has
// accepted a node and inferred its results before the definition sees it.
#ifndef ENGINE_OPS_DEFINITION_H_
#define ENGINE_OPS_DEFINITION_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/graph/attribute.h"
#include "engine/ops/term.h"

namespace einloom::ops {

// A node as its definition sees it, once its rule has inferred the types of its results.
struct TypedNode {
  int64_t version = 1;           // The since_version of its description.
  Terms inputs;                  // One that is left out holds nothing.
  graph::Attributes attributes;  // With the defaults.
  // One for each output that the node lists. For a dynamic operator, a shape that the rule leaves
  // unknown is empty here.
  std::vector<TermType> results;
  Term draw;  // Of a random operator: a uint64 that is new each time that it runs.

  bool Has(size_t input) const { return input < inputs.size() && inputs[input]; }
  const Term& operator[](size_t input) const { return inputs.at(input); }
  const Sizes& shape() const { return results.at(0).shape; }  // Of its first result.

  bool HasAttribute(std::string_view name) const { return attributes.contains(name); }
  // These throw Error (kInternal) if the attribute is absent or of another type.
  int64_t Int(std::string_view name) const;
  double Float(std::string_view name) const;
  const std::string& String(std::string_view name) const;
  const Tensor& TensorAttribute(std::string_view name) const;
  // These give `fallback` if it is absent.
  std::vector<int64_t> Ints(std::string_view name, std::vector<int64_t> fallback = {}) const;
  std::vector<double> Floats(std::string_view name, std::vector<double> fallback = {}) const;
  std::vector<std::string> Strings(std::string_view name,
                                   std::vector<std::string> fallback = {}) const;
};

// From 0 up. Throws Error (kInvalidArgument) if there is no such axis.
int AxisOf(int64_t axis, int rank);
Axes AxesOf(const std::vector<int64_t>& axes, int rank);

// From `begin` up to `end`.
Axes AxesBetween(int begin, int end);

enum class Kind : uint8_t {
  kMap,
  kReduction,
  kView,  // Or a join or a gather: it only moves elements.
  kContraction,
  kComposition,
  kOpaque,
  kRandom,
  kSequence,     // It takes or gives sequences, and its rule says nothing of shapes.
  kControlFlow,  // The compiler carries these out itself.
};

// Returns at least one Term for each of `node.results`. Throws Error (kInvalidArgument) for what
// it doesn't support.
using Define = std::function<Terms(const TypedNode& node)>;

struct Definition {
  Kind kind = Kind::kMap;
  Define define;
  // The inputs whose elements the rule or the definition reads. They are known by then, so a stage
  // of the model ends where they aren't.
  std::vector<size_t> known;
  // The results' shapes depend on all the inputs' elements, as NonZero's do. Such a node is always
  // computed, so every input is a constant.
  bool dynamic = false;
  // Unless this is set or the kind is kView, the definition gets float32 in place of each 16-bit
  // float, in `results` too, and its results are rounded afterwards.
  bool takes_halves = false;
};

// By operator's name. One definition serves all its versions.
using Definitions = std::map<std::string, Definition, std::less<>>;

const Definitions& OnnxDefinitions();

}  // namespace einloom::ops

#endif  // ENGINE_OPS_DEFINITION_H_
