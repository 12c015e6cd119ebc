// NumPy's reductions and products.
#include <algorithm>

#include "engine/ops/arrays/elementwise.h"
#include "engine/ops/arrays/functions.h"

namespace einloom::ops::arrays {
namespace {

using X = const Operand&;
using A = const Arguments&;

Operand Reduce(Builder& b, const std::string& op_type, X x, const Integers& axes, bool keeps) {
  if (axes.empty()) return x;
  return b.Op(op_type, {x, b.List(axes)}, {{"keepdims", int64_t{keeps}}});
}

DType TypeOfSum(DType dtype) {
  if (KindOf(dtype) >= DTypeKind::kFloat) return dtype;
  return dtype == DType::kBool || IsSignedInteger(dtype) ? DType::kInt64 : DType::kUint64;
}

DType TypeOfMean(DType dtype) {
  return KindOf(dtype) >= DTypeKind::kFloat ? dtype : DType::kFloat64;
}

// Of x, axis, dtype and keepdims.
Function Accumulating(const std::string& op_type, DType (*type_of)(DType)) {
  return {[=](Builder& b, A a) {
    const Operand x = a.Array(0);
    return Reduce(b, op_type, b.Cast(x, a.Type(2, type_of(x.dtype))), a.Axes(1, x.rank()),
                  a.Flag(3));
  }};
}

// Of x, axis and keepdims. Few opsets have the greatest of bools.
Function Extreme(const std::string& op_type) {
  return {[=](Builder& b, A a) {
    const Operand x = a.Array(0);
    const Operand numbers = x.dtype == DType::kBool ? b.Cast(x, DType::kInt32) : x;
    return b.Cast(Reduce(b, op_type, numbers, a.Axes(1, x.rank()), a.Flag(2)), x.dtype);
  }};
}

// By counting, which is right for no elements too.
Function Quantifier(bool all) {
  return {[=](Builder& b, A a) {
    const Operand truth = b.Cast(a.Array(0), DType::kBool);
    const Operand counted = b.Cast(all ? b.Op("Not", {truth}) : truth, DType::kFloat32);
    return Compare(b, all ? "==" : ">",
                   Reduce(b, "ReduceSum", counted, a.Axes(1, truth.rank()), a.Flag(2)), 0);
  }};
}

Function PlaceOfExtreme(const std::string& op_type) {
  return {[=](Builder& b, A a) {
    const Operand given = a.Array(0);
    const Operand x = given.dtype == DType::kBool ? b.Cast(given, DType::kInt32) : given;
    if (a.Has(1)) {
      return b.Op(op_type, {x}, {{"axis", a.Axis(1, x.rank())}, {"keepdims", int64_t{a.Flag(2)}}});
    }
    const Operand place = b.Op(op_type, {b.Reshape(x, {-1})}, {{"keepdims", int64_t{0}}});
    return a.Flag(2) ? b.Unsqueeze(place, Between(0, x.rank())) : place;
  }};
}

// Of x, axis, dtype, ddof and keepdims.
Operand Variance(Builder& b, A a) {
  const Operand given = a.Array(0);
  const DType dtype = a.Type(2, TypeOfMean(given.dtype));
  const Operand x = b.Cast(given, WorkingType(dtype));
  const Integers axes = a.Axes(1, x.rank());
  const Operand squares =
      Binary(b, "**", Binary(b, "-", x, Reduce(b, "ReduceMean", x, axes, true)), 2);
  if (a[3].integer() == 0) return b.Cast(Reduce(b, "ReduceMean", squares, axes, a.Flag(4)), dtype);
  Operands sizes;
  for (const int64_t axis : axes) sizes.push_back(b.SizeOf(x, axis));
  const Operand freedom = Maximum(b, Binary(b, "-", Product(b, sizes), a[3]), 0);
  return b.Cast(Binary(b, "/", Reduce(b, "ReduceSum", squares, axes, a.Flag(4)), freedom), dtype);
}

Operand RunningSum(Builder& b, A a) {
  const Operand given = a.Array(0);
  const Operand x = b.Cast(given, a.Type(2, TypeOfSum(given.dtype)));
  if (!a.Has(1)) return b.Op("CumSum", {b.Reshape(x, {-1}), 0});
  return b.Op("CumSum", {x, a.Axis(1, x.rank())});
}

// A product of bools is true where any term is.
Operand Contract(Builder& b, const std::string& op_type, Operands factors,
                 graph::Attributes attributes = {}) {
  if (CommonType(factors) != DType::kBool)
    return b.Promoted(op_type, std::move(factors), std::move(attributes));
  for (Operand& factor : factors) factor = b.Cast(factor, DType::kFloat32);
  return b.Cast(b.Op(op_type, factors, std::move(attributes)), DType::kBool);
}

Operand Dot(Builder& b, A a) {
  const Operand x = a.Array(0);
  const Operand y = a.Array(1);
  if (x.rank() == 0 || y.rank() == 0) return Binary(b, "*", x, y);
  if (y.rank() > 2) b.stage.Fail("np.dot takes no stack of matrices on the right; use @ or einsum");
  return Contract(b, "MatMul", {x, y});
}

}  // namespace

void AddReductions(Functions& all) {
  all["sum"] = Accumulating("ReduceSum", TypeOfSum);
  all["prod"] = Accumulating("ReduceProd", TypeOfSum);
  all["mean"] = Accumulating("ReduceMean", TypeOfMean);
  all["max"] = Extreme("ReduceMax");
  all["min"] = Extreme("ReduceMin");
  all["all"] = Quantifier(true);
  all["any"] = Quantifier(false);
  all["argmax"] = PlaceOfExtreme("ArgMax");
  all["argmin"] = PlaceOfExtreme("ArgMin");
  all["var"] = {Variance};
  all["std"] = {[](Builder& b, A a) { return b.Op("Sqrt", {Variance(b, a)}); }};
  all["cumsum"] = {RunningSum};
  all["matmul"] = {[](Builder& b, A a) { return Contract(b, "MatMul", {a.Array(0), a.Array(1)}); }};
  all["dot"] = {Dot};
  all["outer"] = {[](Builder& b, A a) {
    return Binary(b, "*", b.Reshape(a.Array(0), {-1, 1}), b.Reshape(a.Array(1), {-1}));
  }};
  all["einsum"] = {[](Builder& b, A a) {
    return Contract(b, "Einsum", a.Arrays(1), {{"equation", a.String(0)}});
  }};
}

}  // namespace einloom::ops::arrays
