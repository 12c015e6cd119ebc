// What a Term is made of, for the passes that fuse, run and analyse Terms. Primitives form a graph
// with no cycles. Only a constant or a view of one is empty, and only a view with open sizes has
// only constant inputs.
#ifndef ENGINE_OPS_PRIMITIVE_H_
#define ENGINE_OPS_PRIMITIVE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/core/memory_budget.h"
#include "engine/einsum/expression.h"
#include "engine/exec/profile.h"
#include "engine/ops/term.h"

namespace einloom::ops {

// Where a step along an axis leads in another tensor: so far along one of its axes, or nowhere.
struct AxisStep {
  int axis = -1;
  Size step;

  bool operator==(const AxisStep& other) const {
    return axis == other.axis && Same(step, other.step);
  }
};

using AxisMap = std::vector<AxisStep>;

// Without VNNI, kernels multiply by int8s only if they lie within this of 0.
inline constexpr int kMostSmallByte = 64;

// Longer tensors of sizes are worked out as the model runs.
inline constexpr int64_t kMostListedSizes = 128;

struct Primitive {
  enum class Kind : uint8_t {
    kInput,
    kConstant,
    kMap,       // Its inputs all have its shape.
    kReduce,    // Over the axes whose size it changes to 1.
    kView,      // Of `axes`, from `origins[0]`.
    kReshape,   // One that no view expresses, since it joins axes.
    kAssemble,  // Each input is a block at one of `origins`. Together they fill it.
    kGather,    // A source, with a leading axis for each further input, and those indices.
    kContract,
    kOpaque,  // It has no elements of its own.
    kResult,  // Of the opaque kernel or the recurrence that is its input.
    // Only a model that is compiled has the next two.
    kTable,
    kRecurrence,  // Its inputs are the states, what is sliced, and what is shared.
    kSequence,
  };

  bool IsView() const { return kind == Kind::kView || kind == Kind::kReshape; }

  Kind kind = Kind::kInput;
  DType dtype = DType::kFloat32;
  Sizes shape;
  Terms inputs;

  Tensor tensor;
  MapFunction map;
  Reduction reduction = Reduction::kSum;
  AxisMap axes;
  std::vector<Sizes> origins;
  Expression expression;  // It has no kBroadcastAxis, and only examples as its extents.
  Sizes extents;          // Those of the expression's labels.
  OpaqueFunction opaque;
  FillFunction fill;  // If present, it does the same as `opaque`.
  bool zeroes_results = false;
  TableFunction table;
  Sizes elements;  // Of a table that is a list of sizes. `tensor` has their examples.
  // One round of a recurrence. Its inputs match the primitive's, and its outputs are the states.
  Terms round_inputs;
  Terms round_outputs;
  size_t sliced = 0;
  std::vector<TermType> results;
  size_t result = 0;

  uint64_t serial = 0;  // Greater than those of its inputs.
  std::shared_ptr<const Site> site;
  Reservation reservation;  // For itself, and not for its elements.
};

// A tensor whose elements come when the model runs.
Term Input(DType dtype, const Sizes& shape);

// What a term is a view of, or else itself.
const Primitive& RootOf(const Term& term);

// The elements of a constant in row-major order. A copy, if one is needed, is the Evaluator's.
Tensor Dense(const Term& constant);

// Strides that show a tensor of the shape `from` in the shape `to`, if there are any.
std::optional<Sizes> ReshapeStrides(const Sizes& from, const Sizes& strides, const Sizes& to);

// The strides along `axes` of a tensor that has `strides`.
Sizes StridesAlong(const AxisMap& axes, const Sizes& strides);

Size OffsetOf(const Sizes& index, const Sizes& strides);

// Works out the primitives whose inputs are all constants. While one lives, it serves the thread
// that made it.
class Evaluator {
 public:
  Evaluator();
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;
  virtual ~Evaluator();

  static Evaluator& Current();

  virtual std::vector<Tensor> Evaluate(const Terms& terms) = 0;
  virtual Tensor Allocate(DType dtype, const Shape& shape) = 0;
  // One node may unroll into any number of primitives, so each meets the deadline and the budget.
  virtual Reservation AdmitPrimitive() = 0;

  std::shared_ptr<const Site> site;  // Given to new primitives.
  bool compiles = false;             // Whether those that it doesn't work out will be compiled.
  bool multiplies_bytes = false;     // Whether its kernels can take any two, exactly.

 private:
  Evaluator* previous_;
};

// Gives the primitive its serial and its site, and folds nothing.
Term Record(Primitive primitive);
// The same, but a constant if it is empty or its inputs all are constants, and a list of sizes if
// it only moves those.
Term Make(Primitive primitive);

}  // namespace einloom::ops

#endif  // ENGINE_OPS_PRIMITIVE_H_
