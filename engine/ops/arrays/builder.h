// What NumPy's functions are written with: operands, their types as NumPy 2 promotes them, their
// sizes, and ONNX's operators on them. Every refusal has the place that the body has reached.
#ifndef ENGINE_OPS_ARRAYS_BUILDER_H_
#define ENGINE_OPS_ARRAYS_BUILDER_H_

#include <concepts>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/ops/arrays/evaluate.h"
#include "engine/ops/body/stage.h"

namespace einloom::ops::arrays {

using body::Num;
using body::Object;

// An array, or a Python number. The latter is weak: it gives way to an array's type. It is a node's
// result if it follows from open sizes, and otherwise it is known.
struct Operand : Wire {
  Operand() = default;  // An input that is left out.
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(Wire wire) : Wire(std::move(wire)) {}
  Operand(const Num& known) : Wire{.dtype = known.type.dtype}, weak(true), number(known) {}
  template <std::signed_integral T>
  Operand(T integer) : Operand(body::Int(integer)) {}
  Operand(double real) : Operand(body::Known(real)) {}
  // NOLINTEND(google-explicit-constructor)

  explicit operator bool() const { return id >= 0 || number; }
  int64_t rank() const { return std::ssize(shape); }
  DTypeKind kind() const { return KindOf(dtype); }
  std::optional<int64_t> integer() const;  // If it is a known one.

  bool weak = false;
  std::optional<Num> number;
};

using Operands = std::vector<Operand>;
using Integers = std::vector<int64_t>;

std::string Describe(const Operand& operand);

// That of the result of an operation on them all.
DType CommonType(const Operands& operands);

class Builder {
 public:
  Builder(body::Stage& stage, NodeSink& sink) : stage(stage), sink(sink) {}

  // The result is weak if all the inputs are.
  Operand Op(const std::string& op_type, const Operands& inputs, graph::Attributes attributes = {},
             int64_t opset = kOpset);
  // The same, once the inputs have their common type.
  Operand Promoted(const std::string& op_type, Operands inputs, graph::Attributes attributes = {});
  std::vector<Wire> Add(const OnnxNode& node);

  Wire WireOf(const Operand& operand);
  // It is as weak as it was. A known integer has to fit.
  Operand Cast(const Operand& x, DType dtype);
  Operand Array(const Operand& x, DType dtype);  // The same, but never weak.
  // The items have one shape, and get this type.
  Operand Stack(const Operands& items, DType dtype = DType::kInt64, int64_t axis = 0);
  Operand List(const Integers& numbers);

  int64_t Axis(int64_t axis, int64_t rank) const;  // From 0 up.
  Operand SizeOf(const Operand& x, int64_t axis);
  Operands ShapeOf(const Operand& x);
  Operand Reshape(const Operand& x, const Operands& shape);
  Operand Expand(const Operand& x, const Operands& shape);
  Operand Unsqueeze(const Operand& x, const Integers& axes);
  Operand Transpose(const Operand& x, const Integers& order);
  Operand Positions(const Operand& count);

  // Throws unless it follows from shapes and attributes.
  Num Settle(const Operand& x);

  body::Stage& stage;
  NodeSink& sink;
  std::deque<Operand> values;  // Each that a Variable has had.

 private:
  std::map<std::pair<int, int64_t>, Operand> sizes_;  // By tensor and axis.
};

// From `begin` up to `end`.
Integers Between(int64_t begin, int64_t end);

}  // namespace einloom::ops::arrays

#endif  // ENGINE_OPS_ARRAYS_BUILDER_H_
