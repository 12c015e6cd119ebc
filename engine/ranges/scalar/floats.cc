// The operations that IEEE 754 rounds correctly. Rounding is monotone, so the ends of a result come
// from the ends of the operands. They are worked out in double, which has so many more digits than
// the narrower types that rounding twice changes nothing.
#include <cmath>

#include "engine/ranges/scalar/operations.h"

namespace einloom::ranges::scalar {
namespace {

// Below this, the error of a product of doubles may itself underflow.
constexpr double kErrorIsExact = 0x1p-960;

bool MayBePositive(const Interval& x) { return x.Greatest() > 0; }
bool MayBeNegative(const Interval& x) { return x.Least() < 0; }

// Ends before they are rounded to the type. Those that overflow a double are infinite.
struct Ends {
  double lo = kInfinity;
  double hi = -kInfinity;

  // A number that is less than the exact one if `error` is positive.
  void Take(double x, double error = 0) {
    lo = std::min(lo, error < 0 ? std::nextafter(x, -kInfinity) : x);
    hi = std::max(hi, error > 0 ? std::nextafter(x, kInfinity) : x);
  }

  // One whose error has no known sign, though the exact number has that of x.
  void TakeRough(double x) {
    Take(x, std::signbit(x) ? -1 : 1);
    if (x != 0) Take(x, -x);
  }

  Interval Outward(DType dtype) const {
    // What overflows for certain leaves no finite part.
    const double most = FormatOf(dtype).most;
    return FromEnds(lo > most ? RoundNearest(lo, dtype) : RoundDown(lo, dtype),
                    hi < -most ? RoundNearest(hi, dtype) : RoundUp(hi, dtype), dtype);
  }
};

void TakeProduct(double x, double y, Ends& ends) {
  const double product = x * y;
  if (std::isinf(product) || x == 0 || y == 0 || std::abs(x) == 1 || std::abs(y) == 1) {
    ends.Take(product);
  } else if (std::abs(product) < kErrorIsExact) {
    ends.TakeRough(product);
  } else {
    ends.Take(product, std::fma(x, y, -product));
  }
}

void TakeQuotient(double x, double y, DType dtype, Ends& ends) {
  const double quotient = x / y;
  if (dtype != DType::kFloat64 || std::isinf(quotient) || x == 0 || std::abs(y) == 1) {
    ends.Take(quotient);
  } else if (std::min(std::abs(x), std::abs(quotient)) < kErrorIsExact) {
    ends.TakeRough(quotient);
  } else {
    const double remainder = std::fma(-quotient, y, x);
    ends.Take(quotient, y > 0 ? remainder : -remainder);
  }
  // Kernels multiply by a reciprocal, which is as good as long as that is a normal number.
  const double reciprocal = RoundNearest(1 / y, dtype);
  if (std::isfinite(reciprocal) && std::abs(reciprocal) >= FormatOf(dtype).normal)
    ends.Take(RoundNearest(x * reciprocal, dtype));
}

Interval Add(const Interval& a, const Interval& b, DType dtype) {
  Interval sum;
  if (a.HasNumbers() && b.HasNumbers())
    sum = FromEnds(RoundNearest(a.lo + b.lo, dtype), RoundNearest(a.hi + b.hi, dtype), dtype);
  if (a.IsFinite() && b.IsFinite()) return sum;
  sum.below |= (a.below && (b.HasNumbers() || b.below)) || (b.below && a.HasNumbers());
  sum.above |= (a.above && (b.HasNumbers() || b.above)) || (b.above && a.HasNumbers());
  sum.nan = a.nan || b.nan;
  if ((a.below && b.above) || (a.above && b.below)) AddNan(sum, kIndeterminate);
  return sum;
}

Interval MultiplyNumbers(const Interval& a, const Interval& b, DType dtype) {
  if (!a.HasNumbers() || !b.HasNumbers()) return {};
  Ends ends;
  for (const double x : {a.lo, a.hi}) {
    for (const double y : {b.lo, b.hi}) {
      if (dtype == DType::kFloat64) {
        TakeProduct(x, y, ends);
      } else {
        ends.Take(x * y);
      }
    }
  }
  return ends.Outward(dtype);
}

// Adds the infinities of `a`, times factors that may have these signs.
void PassInfinities(const Interval& a, bool positive, bool negative, Interval& result) {
  result.above |= (a.above && positive) || (a.below && negative);
  result.below |= (a.below && positive) || (a.above && negative);
}

Interval Multiply(const Interval& a, const Interval& b, DType dtype) {
  Interval product = MultiplyNumbers(a, b, dtype);
  if (a.IsFinite() && b.IsFinite()) return product;
  PassInfinities(a, MayBePositive(b), MayBeNegative(b), product);
  PassInfinities(b, MayBePositive(a), MayBeNegative(a), product);
  product.nan = a.nan || b.nan;
  if ((HasInfinity(a) && Holds(b, 0)) || (HasInfinity(b) && Holds(a, 0)))
    AddNan(product, kIndeterminate);
  return product;
}

// `b` doesn't hold 0.
Interval DivideNumbers(const Interval& a, const Interval& b, DType dtype) {
  if (!a.HasNumbers() || !b.HasNumbers()) return {};
  Ends ends;
  for (const double x : {a.lo, a.hi}) {
    for (const double y : {b.lo, b.hi}) TakeQuotient(x, y, dtype, ends);
  }
  return ends.Outward(dtype);
}

Interval Divide(const Interval& a, const Interval& b, DType dtype) {
  Interval quotient;
  if (Holds(b, 0)) {
    const double tiny = FormatOf(dtype).tiny;
    quotient = Join(DivideNumbers(a, Within(b, -kInfinity, -tiny), dtype),
                    DivideNumbers(a, Within(b, tiny, kInfinity), dtype));
    // That a divisor next to 0 overflows the quotient is no second cause.
    quotient.causes = a.HasNumbers() ? kDivisionByZero : 0;
    if (a.Magnitude() > 0) quotient.below = quotient.above = true;
    quotient.nan = Holds(a, 0);
  } else {
    quotient = DivideNumbers(a, b, dtype);
  }
  if (a.IsFinite() && b.IsFinite()) return quotient;
  PassInfinities(a, b.hi >= 0, b.lo <= 0, quotient);
  if (HasInfinity(b) && a.HasNumbers()) Include(quotient, 0);
  if (HasInfinity(b) && HasInfinity(a)) AddNan(quotient, kIndeterminate);
  quotient.nan |= a.nan || b.nan;
  return quotient;
}

// It has the sign of `a`, and is no larger than either operand.
Interval Remainder(const Interval& a, const Interval& b) {
  const Interval divisor = Absolute(b);
  Interval rest;
  if (a.HasNumbers() && MayBePositive(divisor)) {
    const double limit = divisor.Greatest();
    if (a.Magnitude() < divisor.Least()) {
      rest = Numbers(a);
    } else if (a.lo == a.hi && divisor.Least() == limit) {
      rest = Point(std::fmod(a.lo, limit));
    } else {
      rest = {std::clamp(a.lo, -limit, 0.0), std::clamp(a.hi, 0.0, limit)};
    }
  }
  rest.nan = a.nan || b.nan;
  if (HasInfinity(a)) AddNan(rest, kOutsideDomain);
  if (Holds(b, 0)) AddNan(rest, kDivisionByZero);
  return rest;
}

Interval Root(const Interval& x, DType dtype) {
  Interval root = Within(x, 0, kInfinity);
  if (root.HasNumbers())
    root = {RoundNearest(std::sqrt(root.lo), dtype), RoundNearest(std::sqrt(root.hi), dtype)};
  root.above = x.above;
  root.nan = x.nan;
  if (MayBeNegative(x)) AddNan(root, kOutsideDomain);
  return root;
}

Interval WithEnds(const Interval& x, double lo, double hi) {
  return {lo + 0.0, hi + 0.0, x.below, x.above, x.nan};
}

}  // namespace

Interval FromEnds(double lo, double hi, DType dtype) {
  // Adding 0 keeps -0 out of reports.
  if (lo > -kInfinity && hi < kInfinity) return {lo + 0.0, hi + 0.0};
  Interval result = Within(AnyNumber(dtype), lo + 0.0, hi + 0.0);
  result.below = lo == -kInfinity;
  result.above = hi == kInfinity;
  result.causes = kOverflow;
  return result;
}

Interval Absolute(const Interval& x) {
  Interval size{.above = HasInfinity(x), .nan = x.nan};
  if (x.HasNumbers()) {
    size.lo = std::max({0.0, x.lo, -x.hi});
    size.hi = x.Magnitude() + 0.0;
  }
  return size;
}

Interval Square(const Interval& x, DType dtype) {
  const Interval size = Absolute(x);
  Interval square = MultiplyNumbers(size, size, dtype);
  square.above |= size.above;
  square.nan = x.nan;
  return square;
}

Interval AddToProduct(const Interval& product, const Interval& addend, DType dtype) {
  Interval sum = Add(product, addend, dtype);
  if ((product.causes & kOverflow) == 0) {
    sum.causes |= product.causes;
    return sum;
  }
  // Fused, a product beyond the type's end is still finite, and the addend may bring it back.
  const double most = FormatOf(dtype).most;
  for (const double end : {-most, most}) {
    if (!(end < 0 ? product.below : product.above)) continue;
    sum = Join(sum, Add(Point(end), addend, dtype));
    if (addend.HasNumbers()) Include(sum, end);
  }
  sum.causes |= product.causes;
  return sum;
}

Interval OnFloats(Op op, DType dtype, std::span<const Interval> operands) {
  const Interval& x = operands[0];
  // clang-format off
  switch (op) {
    case Op::kAdd: return Add(x, operands[1], dtype);
    case Op::kSub: return Add(x, Negate(operands[1]), dtype);
    case Op::kMul: return Multiply(x, operands[1], dtype);
    case Op::kDiv: return Divide(x, operands[1], dtype);
    case Op::kRem: return Remainder(x, operands[1]);
    case Op::kFma: return AddToProduct(Multiply(x, operands[1], dtype), operands[2], dtype);
    case Op::kNeg: return Negate(x);
    case Op::kAbs: return Absolute(x);
    case Op::kSqrt: return Root(x, dtype);
    case Op::kFloor: return WithEnds(x, std::floor(x.lo), std::floor(x.hi));
    case Op::kCeil: return WithEnds(x, std::ceil(x.lo), std::ceil(x.hi));
    case Op::kRound: return WithEnds(x, std::nearbyint(x.lo), std::nearbyint(x.hi));
    default: return OnFunctions(op, dtype, operands);
  }
  // clang-format on
}

}  // namespace einloom::ranges::scalar
