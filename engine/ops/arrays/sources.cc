// NumPy's functions that make arrays, and those that convert them.
#include "engine/ops/arrays/elementwise.h"
#include "engine/ops/arrays/functions.h"

namespace einloom::ops::arrays {
namespace {

using X = const Operand&;
using A = const Arguments&;

Operand Converted(Builder& b, A a) {
  const Operand x = a[0];
  return b.Array(x, a.Type(1, x.dtype));
}

// Of shape and dtype.
Function Filled(int64_t number) {
  return {[=](Builder& b, A a) {
    return b.Expand(b.Array(number, a.Type(1, DType::kFloat64)), a.Sizes(0));
  }};
}

Operand Like(Builder& b, X x, X filling, A a, size_t type) {
  return b.Expand(b.Array(filling, a.Type(type, x.dtype)), b.ShapeOf(x));
}

// Of start, stop, step and dtype.
Operand Range(Builder& b, A a) {
  const Operand start = a.Has(1) ? a[0] : 0;
  const Operand stop = a.Has(1) ? a[1] : a[0];
  const Operand step = a.Has(2) ? a[2] : 1;
  const bool whole = KindOf(CommonType({start, stop, step})) <= DTypeKind::kInteger;
  const DType dtype = whole ? DType::kInt64 : DType::kFloat64;
  return b.Cast(b.Op("Range", {b.Cast(start, dtype), b.Cast(stop, dtype), b.Cast(step, dtype)}),
                a.Type(3, dtype));
}

// How the column of each element compares with its row plus `k`.
Operand Diagonals(Builder& b, std::string_view op, X rows, X columns, X k) {
  const Operand row = b.Unsqueeze(b.Positions(rows), {1});
  return Compare(b, op, b.Positions(columns), k.integer() == 0 ? row : Binary(b, "+", row, k));
}

// Of N, M, k and dtype.
Function Matrix(std::string_view op) {
  return {[=](Builder& b, A a) {
    return b.Cast(Diagonals(b, op, a.Size(0), a.Size(a.Has(1) ? 1 : 0), a.Size(2)),
                  a.Type(3, DType::kFloat64));
  }};
}

Function Triangle(std::string_view op) {
  return {[=](Builder& b, A a) {
    const Operand x = a.Array(0);
    const Operand kept =
        Diagonals(b, op, b.SizeOf(x, x.rank() == 1 ? -1 : -2), b.SizeOf(x, -1), a.Size(1));
    return x.dtype == DType::kBool ? b.Op("And", {kept, x}) : Where(b, kept, x, 0);
  }};
}

}  // namespace

void AddSources(Functions& all) {
  all["array"] = {Converted};
  all["asarray"] = {Converted, true};
  // Unlike np.array, it wraps an integer that doesn't fit.
  all["astype"] = {[](Builder& b, A a) { return b.Cast(a.Array(0), a.Type(1, DType::kFloat64)); }};
  all["zeros"] = all["empty"] = Filled(0);
  all["ones"] = Filled(1);
  all["full"] = {
      [](Builder& b, A a) { return b.Expand(b.Array(a[1], a.Type(2, a[1].dtype)), a.Sizes(0)); }};
  all["zeros_like"] = all["empty_like"] = {[](Builder& b, A a) { return Like(b, a[0], 0, a, 1); }};
  all["ones_like"] = {[](Builder& b, A a) { return Like(b, a[0], 1, a, 1); }};
  all["full_like"] = {[](Builder& b, A a) { return Like(b, a[0], a[1], a, 2); }};
  all["arange"] = {Range};
  all["eye"] = Matrix("==");
  all["tri"] = Matrix("<=");
  all["tril"] = Triangle("<=");
  all["triu"] = Triangle(">=");
}

}  // namespace einloom::ops::arrays
