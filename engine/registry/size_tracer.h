// Follows open sizes through a rule. The rule runs on their examples, and this does to the sizes
// what the rule does to the numbers, so its results have formulas and its decisions become
// conditions. Whatever it can't follow fixes the sizes that are involved.
#ifndef ENGINE_REGISTRY_SIZE_TRACER_H_
#define ENGINE_REGISTRY_SIZE_TRACER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "engine/core/size.h"
#include "engine/graph/graph.h"

namespace einloom::od::rules {
struct Args;
struct Value;
struct TensorType;
}  // namespace einloom::od::rules

namespace einloom::registry {

class SizeTracer {
 public:
  // An open size goes in and out of a rule as a name.
  graph::Dim DimOf(const Size& size);
  std::optional<Size> SizeOf(const graph::Dim& dim) const;
  // The argument's value has the examples of these.
  void SetElements(size_t argument, Sizes elements) { elements_[argument] = std::move(elements); }

  // For the interpreter.
  using Value = od::rules::Value;
  using Args = od::rules::Args;
  void Begin(const Value& arguments);
  Value Apply(Value (*operation)(Args), const Args& operands);
  void Test(const Value& condition) const;

 private:
  Size SizeOf(const Value& integer) const;
  Value ValueOf(const Size& size);
  Value Named(const Value& value);
  void Fix(const Value& value, int depth) const;
  bool AreEqual(const Value& a, const Value& b, int depth = 0) const;
  std::optional<Size> Compute(Value (*operation)(Args), std::span<const Value> operands) const;
  bool Compare(Value (*operation)(Args), const Args& operands) const;

  Sizes open_;  // An integer of the rule's has its place here, plus 1, as its `length`.
  std::map<size_t, Sizes> elements_;
  std::map<const od::rules::TensorType*, const Sizes*> elements_of_;
};

}  // namespace einloom::registry

#endif  // ENGINE_REGISTRY_SIZE_TRACER_H_
