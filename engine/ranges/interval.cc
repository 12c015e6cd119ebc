#include "engine/ranges/interval.h"

#include <cmath>

#include "engine/ranges/scalar/operations.h"

namespace einloom::ranges {
namespace {

using scalar::HasInfinity;
using scalar::IsFloat;
using scalar::IsOrdered;

Interval WithCauses(Interval x, Causes causes) {
  x.causes = x.IsFinite() ? 0 : causes;
  return x;
}

// Gives a result the causes of its operands too.
Interval Inherit(const Interval& result, std::span<const Interval> operands) {
  Causes causes = result.causes;
  for (const Interval& operand : operands) causes |= operand.causes;
  return WithCauses(result, causes);
}

bool AnyEmpty(std::span<const Interval> operands) {
  return std::ranges::any_of(operands, [](const Interval& x) { return x.IsEmpty(); });
}

Interval Truth(bool may_fail, bool may_hold) {
  return {may_fail ? 0.0 : 1.0, may_hold ? 1.0 : 0.0};
}

Interval Compare(Op op, const Interval& a, const Interval& b) {
  const bool less = a.Least() < b.Greatest();
  const bool greater = a.Greatest() > b.Least();
  const bool equal =
      std::max(a.lo, b.lo) <= std::min(a.hi, b.hi) || (a.below && b.below) || (a.above && b.above);
  const bool unordered = a.nan || b.nan;
  if (op == Op::kLess) return Truth(equal || greater || unordered, less);
  if (op == Op::kLessEqual) return Truth(greater || unordered, less || equal);
  const bool differ = less || greater || unordered;
  return op == Op::kEqual ? Truth(differ, equal) : Truth(equal, differ);
}

Interval Maximum(const Interval& a, const Interval& b) {
  Interval result;
  if (a.HasNumbers() && b.HasNumbers()) result = {std::max(a.lo, b.lo), std::max(a.hi, b.hi)};
  if (a.below) result = Join(result, scalar::Numbers(b));
  if (b.below) result = Join(result, scalar::Numbers(a));
  result.below = a.below && b.below;
  result.above = (a.above && IsOrdered(b)) || (b.above && IsOrdered(a));
  result.nan = a.nan || b.nan;
  return result;
}

Interval Dispatch(Op op, DType result, DType from, std::span<const Interval> in) {
  switch (op) {
    case Op::kCast:
      return scalar::Convert(in[0], from, result);
    case Op::kBitCast:
      return scalar::Reinterpret(in[0], from, result);
    case Op::kEqual:
    case Op::kNotEqual:
    case Op::kLess:
    case Op::kLessEqual:
      return Compare(op, in[0], in[1]);
    case Op::kMax:
      return Maximum(in[0], in[1]);
    case Op::kMin:
      return scalar::Negate(Maximum(scalar::Negate(in[0]), scalar::Negate(in[1])));
    default:
      return IsFloat(result) ? scalar::OnFloats(op, result, in)
                             : scalar::OnIntegers(op, result, in);
  }
}

// For x - x and x / x, which are `numbers` unless x is infinite.
Interval Cancel(const Interval& x, const Interval& numbers) {
  Interval result = x.HasNumbers() ? numbers : Interval{};
  result.nan |= x.nan;
  if (HasInfinity(x)) scalar::AddNan(result, kIndeterminate);
  return result;
}

Interval DivideBySelf(const Interval& x, DType dtype) {
  const bool zero = scalar::Holds(x, 0);
  if (!IsFloat(dtype)) return Truth(zero, x.Magnitude() > 0);
  // x * (1 / x) may be the number before 1.
  Interval numbers = x.Magnitude() > 0 ? Interval{1 - FormatOf(dtype).unit, 1} : Interval{};
  if (zero) scalar::AddNan(numbers, kDivisionByZero);
  return Cancel(x, numbers);
}

Interval DispatchSame(Op op, DType result, DType from, std::span<const Interval> in) {
  const Interval& x = in[0];
  switch (op) {
    case Op::kMin:
    case Op::kMax:
    case Op::kAnd:
    case Op::kOr:
      return x;
    case Op::kXor:
    case Op::kLess:
      return Point(0);
    case Op::kEqual:
    case Op::kLessEqual:
      return Truth(x.nan, IsOrdered(x));
    case Op::kNotEqual:
      return Truth(IsOrdered(x), x.nan);
    case Op::kSub:
      return Cancel(x, Point(0));
    case Op::kDiv:
      return DivideBySelf(x, result);
    case Op::kAdd:
      return Dispatch(Op::kMul, result, from, {{x, result == DType::kBool ? Point(0) : Point(2)}});
    case Op::kMul:
    case Op::kFma: {
      if (IsFloat(result)) {
        const Interval square = scalar::Square(x, result);
        return op == Op::kMul ? square : scalar::AddToProduct(square, in[2], result);
      }
      const Interval size = scalar::OnIntegers(Op::kAbs, result, in.first(1));
      return scalar::OnIntegers(Op::kFma, result,
                                {{size, size, op == Op::kMul ? Point(0) : in[2]}});
    }
    default:
      return Dispatch(op, result, from, in);
  }
}

// A bound on the values of the type that are less than `x`.
double Before(double x, DType dtype) {
  if (!std::isfinite(x)) return x;
  if (IsFloat(dtype)) return RoundDown(std::nextafter(x, -kInfinity), dtype);
  return std::abs(x) < scalar::kExactIntegers ? std::ceil(x) - 1 : x;
}

// Where an upper end that keeps growing is tried next.
double Threshold(double hi, double most) {
  for (const double threshold : {-1.0, 0.0, 1.0, 0x1p8, 0x1p24, 0x1p48}) {
    if (hi <= threshold) return std::min(threshold, most);
  }
  return most;
}

}  // namespace

Interval Point(double x) {
  if (std::isfinite(x)) return {x, x};
  if (std::isnan(x)) return {.nan = true, .causes = kNanGiven};
  return {.below = (x < 0), .above = (x > 0)};
}

Interval AnyNumber(DType dtype) { return {FormatOf(dtype).least, FormatOf(dtype).most}; }

Interval Anything(DType dtype) {
  if (!IsFloat(dtype)) return AnyNumber(dtype);
  return {FormatOf(dtype).least, FormatOf(dtype).most, true, true, true, kNothingKnown};
}

Interval Meet(const Interval& a, const Interval& b) {
  Interval both = scalar::Within(a, b.lo, b.hi);
  both.below = a.below && b.below;
  both.above = a.above && b.above;
  both.nan = a.nan && b.nan;
  return WithCauses(both, a.causes);
}

bool Contains(const Interval& outer, const Interval& inner) {
  return (!inner.HasNumbers() || (outer.lo <= inner.lo && inner.hi <= outer.hi)) &&
         (outer.below || !inner.below) && (outer.above || !inner.above) &&
         (outer.nan || !inner.nan);
}

Interval Widen(const Interval& old, const Interval& next, DType dtype) {
  Interval wide = Join(old, next);
  if (!old.HasNumbers()) return wide;
  const Format& format = FormatOf(dtype);
  if (wide.hi > old.hi) wide.hi = std::max(wide.hi, Threshold(wide.hi, format.most));
  if (wide.lo < old.lo) wide.lo = std::min(wide.lo, 0 - Threshold(-wide.lo, -format.least));
  return wide;
}

Interval Apply(Op op, DType result, DType from, std::span<const Interval> operands) {
  if (op == Op::kSelect) {
    const Interval& condition = operands[0];
    return Join(condition.hi > 0 ? operands[1] : Interval{},
                condition.lo <= 0 ? operands[2] : Interval{});
  }
  if (AnyEmpty(operands)) return {};
  return Inherit(Dispatch(op, result, from, operands), operands);
}

Interval ApplyToSame(Op op, DType result, DType from, std::span<const Interval> operands) {
  if (op == Op::kSelect || AnyEmpty(operands)) return Apply(op, result, from, operands);
  return Inherit(DispatchSame(op, result, from, operands), operands);
}

bool Narrow(Order order, DType dtype, Interval& a, Interval& b) {
  if (order == Order::kGreater) return Narrow(Order::kLess, dtype, b, a);
  Interval for_a = b;
  Interval for_b = a;
  if (order == Order::kEqual) {
    for_a.nan = for_b.nan = false;
  } else if (order == Order::kLess) {
    if (!(a.Least() < b.Greatest())) return false;
    for_a = {.lo = -kInfinity, .hi = Before(b.Greatest(), dtype), .below = true};
    for_b = {.lo = 0 - Before(-a.Least(), dtype), .hi = kInfinity, .above = true};
  } else {
    for_a = b.nan ? a : Interval{.nan = true};
    for_b = a.nan ? b : Interval{.nan = true};
  }
  for_a = Meet(a, for_a);
  for_b = Meet(b, for_b);
  if (for_a.IsEmpty() || for_b.IsEmpty()) return false;
  a = for_a;
  b = for_b;
  return true;
}

}  // namespace einloom::ranges
