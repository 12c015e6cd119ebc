// The language in which built-in operators are defined. A Term is a tensor of known type and shape,
// made by a primitive of one of a few kinds: a map, a reduction, a view, a gather, a contraction or
// an opaque kernel. Fusion, layouts and machine code are written once for each kind.
//
// A primitive whose inputs are all constants is worked out at once, so one definition serves both
// modes: computing a node is defining it on constants. All functions throw Error for shapes that
// don't suit, and need an Evaluator on this thread.
#ifndef ENGINE_OPS_TERM_H_
#define ENGINE_OPS_TERM_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/core/tensor.h"
#include "engine/einsum/subscripts.h"
#include "engine/exec/formula.h"
#include "engine/value/operators.h"

namespace einloom::ops {

struct Primitive;

using value::Scalar;
using Axes = std::vector<int>;  // Each from 0 up.

// It never changes, and copies share it.
class Term {
 public:
  Term() = default;  // Holds nothing.
  explicit Term(std::shared_ptr<const Primitive> primitive) : primitive_(std::move(primitive)) {}

  explicit operator bool() const { return primitive_ != nullptr; }

  DType dtype() const;
  const Shape& shape() const;
  int rank() const { return static_cast<int>(shape().size()); }
  int64_t size(int axis) const;  // A negative axis counts from the end.
  int64_t count() const { return ElementCount(shape()); }

  bool IsConstant() const;
  // These need a constant. The tensor may have any strides; the lists are in row-major order.
  const Tensor& tensor() const;
  std::vector<int64_t> Integers() const;
  std::vector<double> Reals() const;

  const Primitive& primitive() const { return *primitive_; }

 private:
  std::shared_ptr<const Primitive> primitive_;
};

using Terms = std::vector<Term>;

Shape BroadcastShapes(const std::vector<Shape>& shapes);

// Constants.

Term Constant(Tensor tensor);  // Shares its elements.
// The numbers are converted as by value::Cast.
Term Constant(DType dtype, const Shape& shape, const std::vector<double>& numbers);
Term IntegerConstant(const Shape& shape, const std::vector<int64_t>& numbers);  // Of int64.
Term Full(DType dtype, const Shape& shape, double number);  // It takes no memory.
// The int64 position along `axis`, in a shape whose other axes have size 1.
Term Positions(int rank, int axis, int64_t count);

// Maps.

using einloom::MapFunction;

// The inputs broadcast as in NumPy. The result has the type that `function` gives.
Term MapAll(MapFunction function, Terms inputs);

// The same for a function with a parameter for each input.
template <typename F, std::same_as<Term>... Inputs>
Term Map(F function, const Term& first, const Inputs&... others) {
  const auto spread = [function = std::move(function)]<size_t... kIndex>(
                          std::span<const Scalar> x, std::index_sequence<kIndex...>) -> Scalar {
    return function(x[kIndex]...);
  };
  return MapAll(
      [spread](std::span<const Scalar> x) {
        return spread(x, std::make_index_sequence<1 + sizeof...(Inputs)>());
      },
      {first, others...});
}

Term Cast(const Term& x, DType dtype);  // As value::Cast.
Term Where(const Term& condition, const Term& yes, const Term& no);
Term operator+(const Term& a, const Term& b);
Term operator-(const Term& a, const Term& b);
Term operator*(const Term& a, const Term& b);
Term operator/(const Term& a, const Term& b);

// Reductions.

using einloom::Reduction;

// In x's own type, and in any order.
Term Reduce(Reduction reduction, const Term& x, const Axes& axes, bool keep_axes = true);

// Views. They copy nothing where strides can express them.

Term Reshape(const Term& x, const Shape& shape);  // In row-major order.
Term Permute(const Term& x, const Axes& order);   // Axis i of the result is axis order[i] of x.
Term Broadcast(const Term& x, const Shape& shape);
// `count` elements from `start` on. The step may be negative.
Term Slice(const Term& x, int axis, int64_t start, int64_t count, int64_t step = 1);
Term Pick(const Term& x, int axis, int64_t index);  // Without that axis.
// Gives `axis` the size `count`, and adds a last axis of size `taps`: element (i, ..., k) is that
// of x at i * stride + k * dilation.
Term Windows(const Term& x, int axis, int64_t count, int64_t stride, int64_t taps,
             int64_t dilation = 1);

// Joins. What makes a part writes it in place where it can.

Term Concat(const Terms& parts, int axis);
// With so many elements on each side of each axis. None may be negative. `fill` has one element.
Term Pad(const Term& x, const Shape& before, const Shape& after, const Term& fill);

// Gathers. An index counts from the end if it is negative, and is an error if out of range.

// Each of `indices` stands for one of the first axes of x. They and the other axes of x broadcast
// to the result's shape: result[s] = x[indices[0][s], ..., indices[k - 1][s], s].
Term Gather(const Term& x, const Terms& indices);
Term Take(const Term& x, int axis, const Term& indices);  // As numpy.take.

// Contractions.

// An einsum with a label, any integer, for each axis. The operands have one type, which is not a
// 16-bit float. An axis of size 1 broadcasts. Constant weights are best put last.
Term Contract(const Terms& operands, const std::vector<std::vector<int>>& labels,
              const std::vector<int>& result);

// The same in the notation of the einsum engine.
Term Contract(const Terms& operands, const Subscripts& subscripts);

// Opaque kernels, for what is of no other kind. They are not fused.

struct TermType {
  DType dtype = DType::kFloat32;
  Shape shape;
};

// It gets row-major arrays, and returns new ones, made with value::Allocate, of the stated types.
// It runs in checked mode, in either context and at any later time, so it captures by value.
using OpaqueFunction = std::function<std::vector<value::Value>(const std::vector<value::Value>&)>;

// Unless it `folds`, it waits to be run even if its inputs are all constants.
Terms Opaque(OpaqueFunction function, const Terms& inputs, const std::vector<TermType>& results,
             bool folds = true);

}  // namespace einloom::ops

#endif  // ENGINE_OPS_TERM_H_
