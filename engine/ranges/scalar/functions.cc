// The functions that no library rounds correctly. Their ends come from the C library in double,
// with room for its error and for kFunctionError, and are then cut to the mathematical range.
#include <cmath>
#include <numbers>

#include "engine/ranges/scalar/operations.h"
#include "engine/ranges/scalar/special.h"

namespace einloom::ranges::scalar {
namespace {

using std::numbers::pi;

double RelativeError(DType dtype) { return kFunctionError * FormatOf(dtype).unit + 0x1p-50; }

// For a function that rises, and is exactly `level` at `pivot`.
template <typename F>
Interval Rising(const Interval& x, F function, double pivot, double level, DType dtype) {
  if (!x.HasNumbers()) return {};
  const double lo = Lower(function(x.lo), dtype);
  const double hi = Upper(function(x.hi), dtype);
  return FromEnds(x.lo >= pivot ? std::max(lo, level) : lo,
                  x.hi <= pivot ? std::min(hi, level) : hi, dtype);
}

Interval Exp(const Interval& x, DType dtype) {
  Interval result = Rising(x, [](double y) { return std::exp(y); }, 0, 1, dtype);
  if (x.below) Include(result, 0);
  result.above |= x.above;
  return result;
}

Interval Log(const Interval& x, DType dtype) {
  const Interval positive = Within(x, FormatOf(dtype).tiny, kInfinity);
  Interval result = Rising(positive, [](double y) { return std::log(y); }, 1, 0, dtype);
  result.above = x.above;
  if (Holds(x, 0)) {
    result.below = true;
    result.causes = kLogOfZero;
  }
  if (x.Least() < 0) AddNan(result, kOutsideDomain);
  return result;
}

// Tanh and Erf, which go from -1 to 1.
template <typename F>
Interval Saturating(const Interval& x, F function, DType dtype) {
  if (!IsOrdered(x)) return {};
  return Within(Rising({x.Least(), x.Greatest()}, function, 0, 0, dtype), -1, 1);
}

Interval Wave(const Interval& x, bool sine, DType dtype) {
  Interval result;
  if (x.lo == 0 && x.hi == 0) {
    result = Point(sine ? 0 : 1);
  } else if (x.HasNumbers()) {
    const double first = sine ? std::sin(x.lo) : std::cos(x.lo);
    const double last = sine ? std::sin(x.hi) : std::cos(x.hi);
    const double crest = sine ? pi / 2 : 0;
    const double error = RelativeError(dtype);
    result = Within({-1, 1},
                    Passes(x, crest + pi) ? -1 : RoundNearest(std::min(first, last) - error, dtype),
                    Passes(x, crest) ? 1 : RoundNearest(std::max(first, last) + error, dtype));
    if (sine && x.Magnitude() < pi) result = Within(result, x.lo < 0 ? -1 : 0, x.hi > 0 ? 1 : 0);
  }
  if (HasInfinity(x)) AddNan(result, kOutsideDomain);
  return result;
}

// For positive finite bases and finite exponents. It is monotone in each, so corners suffice.
Interval PowerOfPositive(const Interval& base, const Interval& exponent, DType dtype) {
  if (!base.HasNumbers() || !exponent.HasNumbers()) return {};
  if (exponent.lo == 1 && exponent.hi == 1) return base;
  double lo = kInfinity;
  double hi = 0;
  for (const double x : {base.lo, base.hi}) {
    for (const double y : {exponent.lo, exponent.hi}) {
      const double power = std::pow(x, y);
      const bool one = x == 1 || y == 0;
      const bool large = (x > 1) == (y > 0);
      lo = std::min(lo, one ? 1 : std::max(Lower(power, dtype), large ? 1.0 : 0.0));
      hi = std::max(hi, one ? 1 : std::min(Upper(power, dtype), large ? kInfinity : 1.0));
    }
  }
  return FromEnds(lo, hi, dtype);
}

Interval Power(const Interval& base, const Interval& exponent, DType dtype) {
  const double tiny = FormatOf(dtype).tiny;
  const Interval whole{std::ceil(exponent.lo), std::floor(exponent.hi)};
  const bool single = exponent.lo == exponent.hi && whole.HasNumbers();
  const bool odd = whole.lo < whole.hi || (whole.lo == whole.hi && std::fmod(whole.lo, 2) != 0);
  const bool only_odd = single && odd;

  Interval result = PowerOfPositive(Within(base, tiny, kInfinity), exponent, dtype);
  const Interval mirrored = PowerOfPositive(Within(Negate(base), tiny, kInfinity), whole, dtype);
  if (odd) result = Join(result, Negate(mirrored));
  if (!only_odd) result = Join(result, mirrored);
  if (Holds(base, 0) && exponent.lo < 0) {
    result.above = true;
    result.below |= odd;
    result.causes = kDivisionByZero;
  }
  if (base.lo < 0 && exponent.HasNumbers() && !single) AddNan(result, kOutsideDomain);
  if ((Holds(base, 0) && exponent.hi > 0) || (HasInfinity(base) && exponent.lo < 0))
    Include(result, 0);
  if (exponent.hi > 0) {
    result.above |= base.above || (base.below && !only_odd);
    result.below |= base.below && odd;
  }

  const Interval size = Absolute(base);
  const bool small = size.Least() < 1;
  const bool large = size.Greatest() > 1;
  if ((exponent.above && small) || (exponent.below && large)) Include(result, 0);
  result.above |= (exponent.above && large) || (exponent.below && small);
  if (Holds(exponent, 0) || Holds(base, 1) || (HasInfinity(exponent) && Holds(size, 1)))
    Include(result, 1);
  return result;
}

Interval Angle(const Interval& y, const Interval& x, DType dtype) {
  if (!IsOrdered(y) || !IsOrdered(x)) return {};
  const Interval turn{-RoundUp(pi, dtype), RoundUp(pi, dtype)};
  // On the cut, the sign of a zero chooses between the two ends.
  if (y.Least() <= 0 && y.Greatest() >= 0 && x.Least() <= 0) return turn;
  Interval angles;
  for (const double rise : {y.Least(), y.Greatest()}) {
    for (const double run : {x.Least(), x.Greatest()}) {
      const double angle = std::atan2(rise, run);
      angles =
          Join(angles, rise == 0 ? Point(0) : Interval{Lower(angle, dtype), Upper(angle, dtype)});
    }
  }
  return Within(angles, turn.lo, turn.hi);
}

Interval OfOrdered(Op op, DType dtype, std::span<const Interval> operands) {
  const Interval& x = operands[0];
  // clang-format off
  switch (op) {
    case Op::kExp: return Exp(x, dtype);
    case Op::kLog: return Log(x, dtype);
    case Op::kTanh: return Saturating(x, [](double y) { return std::tanh(y); }, dtype);
    case Op::kErf: return Saturating(x, [](double y) { return std::erf(y); }, dtype);
    case Op::kSin: return Wave(x, true, dtype);
    case Op::kCos: return Wave(x, false, dtype);
    case Op::kPow: return Power(x, operands[1], dtype);
    case Op::kAtan2: return Angle(x, operands[1], dtype);
    default: return Anything(dtype);
  }
  // clang-format on
}

}  // namespace

double Upper(double value, DType dtype) {
  const double normal = FormatOf(dtype).normal;
  value = std::max(value, std::numeric_limits<double>::lowest());
  const double upper = value + RelativeError(dtype) * std::max(std::abs(value), normal);
  return std::signbit(value) && upper > -normal ? 0 : RoundNearest(upper, dtype);
}

double Lower(double value, DType dtype) { return 0 - Upper(-value, dtype); }

bool Passes(const Interval& x, double phase) {
  const double doubt = 0x1p-48 * (1 + x.Magnitude());
  return std::ceil((x.lo - phase) / (2 * pi) - doubt) <= (x.hi - phase) / (2 * pi) + doubt;
}

Interval OnFunctions(Op op, DType dtype, std::span<const Interval> operands) {
  Interval result = OfOrdered(op, dtype, operands);
  for (const Interval& operand : operands) result.nan |= operand.nan;
  return result;
}

}  // namespace einloom::ranges::scalar
