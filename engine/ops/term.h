// The language in which built-in operators are defined. A Term is a tensor of known type and shape,
// made by a primitive of one of a few kinds: a map, a reduction, a view, a gather, a contraction or
// an opaque kernel. Fusion, layouts and machine code are written once for each kind.
//
// A primitive whose inputs are all constants is worked out at once, so one definition serves both
// modes: computing a node is defining it on constants. Sizes may be open, as in size.h.
// All functions throw Error for shapes that
// don't suit, and need an Evaluator on this thread.
#ifndef ENGINE_OPS_TERM_H_
#define ENGINE_OPS_TERM_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/core/size.h"
#include "engine/core/tensor.h"
#include "engine/einsum/subscripts.h"
#include "engine/exec/formula.h"
#include "engine/value/operators.h"

namespace einloom::ops {

struct Primitive;
struct Quantised;

using value::Scalar;
using Axes = std::vector<int>;  // Each from 0 up.

// It never changes, and copies share it.
class Term {
 public:
  Term() = default;  // Holds nothing.
  explicit Term(std::shared_ptr<const Primitive> primitive) : primitive_(std::move(primitive)) {}

  explicit operator bool() const { return primitive_ != nullptr; }

  DType dtype() const;
  const Sizes& shape() const;
  int rank() const { return static_cast<int>(shape().size()); }
  Size size(int axis) const;  // A negative axis counts from the end.
  Size count() const { return ElementCount(shape()); }

  bool IsConstant() const;
  bool IsSequence() const;
  bool IsKnown() const;          // Whether it is a constant, or a list of sizes.
  const Tensor& tensor() const;  // Of a constant. It may have any strides.
  // These need it to be known, and are in row-major order.
  Sizes Elements() const;
  std::vector<int64_t> Integers() const;
  std::vector<double> Reals() const;

  const Primitive& primitive() const { return *primitive_; }

  std::shared_ptr<const Quantised> quantised;  // If present, a product may use that in its place.

 private:
  std::shared_ptr<const Primitive> primitive_;
};

using Terms = std::vector<Term>;

// (bytes - zero_point) * scale. The last two have no axes or all, and may go by blocks of rows.
struct Quantised {
  Term bytes;
  Term zero_point;
  Term scale;
};

Sizes BroadcastShapes(const std::vector<Sizes>& shapes);

// Constants.

Term Constant(Tensor tensor);  // Shares its elements.
// The numbers are converted as by value::Cast.
Term Constant(DType dtype, const Shape& shape, const std::vector<double>& numbers);
Term IntegerConstant(const Shape& shape, const std::vector<int64_t>& numbers);  // Of int64.
Term Full(DType dtype, const Sizes& shape, double number);  // It takes no memory.
// The int64 position along `axis`, in a shape whose other axes have size 1.
Term Positions(int rank, int axis, Size count);
// Of int64, int32 or float32. It is a constant unless one of them is open.
Term ListOfSizes(const Shape& shape, const Sizes& elements, DType dtype = DType::kInt64);
inline Term SizeTerm(Size size) { return ListOfSizes({}, {size}); }

// Writes the row-major elements of a table, given what the sizes come to.
using TableFunction = std::function<void(void* elements, const SizeValues& values)>;
// It is a constant unless its shape, or one of the sizes that `function` looks at, is open.
Term Table(DType dtype, const Sizes& shape, const Sizes& used, TableFunction function);

// A list of tensors of one element type, which are its primitive's inputs. It is no tensor, and
// only operators of the kind kSequence take one.
Term Sequence(DType dtype, Terms items);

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

Term Reshape(const Term& x, const Sizes& shape);  // In row-major order.
Term Permute(const Term& x, const Axes& order);   // Axis i of the result is axis order[i] of x.
Term Broadcast(const Term& x, const Sizes& shape);
// `count` elements from `start` on. The step may be negative.
Term Slice(const Term& x, int axis, Size start, Size count, int64_t step = 1);
Term Pick(const Term& x, int axis, Size index);  // Without that axis.
// Gives `axis` the size `count`, and adds a last axis of size `taps`: element (i, ..., k) is that
// of x at i * stride + k * dilation.
Term Windows(const Term& x, int axis, Size count, int64_t stride, int64_t taps,
             int64_t dilation = 1);

// Joins. What makes a part writes it in place where it can.

Term Concat(const Terms& parts, int axis);
// With so many elements on each side of each axis. None may be negative. `fill` has one element.
Term Pad(const Term& x, const Sizes& before, const Sizes& after, const Term& fill);

// Gathers. An index counts from the end if it is negative, and is an error if out of range.

// Each of `indices` stands for one of the first axes of x. They and the other axes of x broadcast
// to the result's shape: result[s] = x[indices[0][s], ..., indices[k - 1][s], s].
Term Gather(const Term& x, const Terms& indices);
Term Take(const Term& x, int axis, const Term& indices);  // As numpy.take.

// Contractions.

// An einsum with a label, any integer, for each axis. The operands have one type, which is not a
// 16-bit float. An axis of size 1 broadcasts. Constant weights are best put last. With
// `result_type` of int32, two operands of int16, or of uint8 and int8, are summed in that. Only a
// model that is compiled may do so.
Term Contract(const Terms& operands, const std::vector<std::vector<int>>& labels,
              const std::vector<int>& result, std::optional<DType> result_type = std::nullopt);

// The same in the notation of the einsum engine.
Term Contract(const Terms& operands, const Subscripts& subscripts,
              std::optional<DType> result_type = std::nullopt);

// Opaque kernels, for what is of no other kind. They are not fused.

struct TermType {
  DType dtype = DType::kFloat32;
  Sizes shape;
};

// It gets row-major arrays, and returns new ones, made with value::Allocate, of the stated types.
// It runs in checked mode, in either context and at any later time, so it captures by value.
using OpaqueFunction = std::function<std::vector<value::Value>(const std::vector<value::Value>&)>;

// Unless it `folds`, it waits to be run even if its inputs are all constants.
Terms Opaque(OpaqueFunction function, const Terms& inputs, const std::vector<TermType>& results,
             bool folds = true);

// The same for a kernel that writes into arrays which it is given. It serves open sizes, so it asks
// its arrays for their Extent.
using FillFunction = std::function<void(const std::vector<value::Value>& inputs,
                                        const std::vector<value::Value>& results)>;
Terms OpaqueInto(FillFunction function, const Terms& inputs, const std::vector<TermType>& results,
                 value::Fill fill = value::Fill::kNone, bool folds = true);

// Recurrences.

// From the states before a round, its slices and the tensors that all rounds share, to the states
// after it. It may use no other Terms but constants.
using RoundFunction =
    std::function<Terms(const Terms& states, const Terms& slices, const Terms& shared)>;

// Has a round for each slice along the first axis of `sliced`, of which there is one at least.
// Gives the first state after each round, stacked, and then the last states.
Terms Recur(const RoundFunction& round, const Terms& states, const Terms& sliced,
            const Terms& shared);

}  // namespace einloom::ops

#endif  // ENGINE_OPS_TERM_H_
