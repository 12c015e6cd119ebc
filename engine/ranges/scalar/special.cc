#include "engine/ranges/scalar/special.h"

#include <cmath>
#include <numbers>

#include "engine/ranges/scalar/operations.h"

namespace einloom::ranges::scalar {
namespace {

using std::numbers::pi;
using value::Special;

// Of a function that only rises or only falls.
struct Course {
  double first = -kInfinity;  // The ends of its domain.
  double last = kInfinity;
  double least = -kInfinity;  // Those of its values, which no error takes it past.
  double most = kInfinity;
};

Course CourseOf(Special function) {
  // clang-format off
  switch (function) {
    case Special::kExpM1: return {.least = -1};
    case Special::kLog2: case Special::kLog10: return {.first = 0};
    case Special::kLog1P: return {.first = -1};
    case Special::kAsin: case Special::kAcos: case Special::kAtanh: return {.first = -1, .last = 1};
    case Special::kCosh: return {.least = 1};
    case Special::kAcosh: return {.first = 1};
    case Special::kErfc: return {.most = 2};
    default: return {};
  }
  // clang-format on
}

Interval Between(double a, double b, const Course& course, DType dtype) {
  return FromEnds(std::max(Lower(std::min(a, b), dtype), course.least),
                  std::min(Upper(std::max(a, b), dtype), course.most), dtype);
}

Interval Monotone(Special function, const Interval& x, DType dtype) {
  const Course course = CourseOf(function);
  const auto at = [&](double point) { return Evaluate(function, point); };
  Interval result;
  // The ends of the domain are taken apart, since an infinity there is no overflow.
  const Interval inner = Within(x, RoundUp(std::nextafter(course.first, kInfinity), dtype),
                                RoundDown(std::nextafter(course.last, -kInfinity), dtype));
  if (inner.HasNumbers()) result = Between(at(inner.lo), at(inner.hi), course, dtype);
  for (const double end : {course.first, course.last}) {
    const bool held = std::isfinite(end) ? Holds(x, end) : (end < 0 ? x.below : x.above);
    if (!held) continue;
    const double value = at(end);
    result = Join(result, std::isinf(value) ? Point(value) : Between(value, value, course, dtype));
    if (std::isinf(value) && std::isfinite(end)) result.causes |= kLogOfZero;
  }
  if (x.Least() < course.first || x.Greatest() > course.last) AddNan(result, kOutsideDomain);
  return result;
}

Interval Tangent(const Interval& x, DType dtype) {
  Interval result;
  if (x.HasNumbers()) {
    // No float is close enough to a pole to overflow.
    result = Passes(x, pi / 2) || Passes(x, -pi / 2)
                 ? AnyNumber(dtype)
                 : Between(std::tan(x.lo), std::tan(x.hi), {}, dtype);
  }
  if (HasInfinity(x)) AddNan(result, kOutsideDomain);
  return result;
}

double LogGamma(double x) { return Evaluate(Special::kLogGamma, x); }

bool HasPole(const Interval& x) { return std::ceil(x.lo) <= std::min(x.hi, 0.0); }

// The ends of log |Γ|, which may be infinite. It is convex between any two poles.
std::pair<double, double> EndsOfLogGamma(const Interval& x) {
  constexpr double kLowestAt = 1.4616321449683622;  // Among the positive numbers.
  // The C library's gammas are further off than its other functions.
  constexpr double kDoubt = 0x1p-44;
  double least = x.hi > 0 ? LogGamma(std::clamp(kLowestAt, x.lo, x.hi)) : kInfinity;
  if (x.lo < 0) {
    // |Γ(x)| Γ(1 - x) = π / |sin πx|, which is at least π.
    const double mirrored = std::max(LogGamma(1 - x.lo), LogGamma(1 - std::min(x.hi, 0.0)));
    least = std::min(least, std::log(pi) - mirrored);
  }
  const double most = HasPole(x) ? kInfinity : std::max(LogGamma(x.lo), LogGamma(x.hi));
  const auto moved = [](double end, double way) {
    return std::isinf(end) ? end : end + way * kDoubt * (1 + std::abs(end));
  };
  return {moved(least, -1), moved(most, 1)};
}

Interval Gamma(const Interval& x, bool logarithm, DType dtype) {
  Interval result;
  if (x.HasNumbers()) {
    const auto [least, most] = EndsOfLogGamma(x);
    if (logarithm) {
      result = Between(least, most, {}, dtype);
    } else {
      const Interval size = Between(std::exp(least), std::exp(most), {}, dtype);
      const bool negative = x.lo < 0 && std::fmod(std::floor(x.lo), 2) != 0;
      result = negative ? Negate(size) : size;
      if (HasPole(x)) result = Join(Join(size, Negate(size)), Point(0));
      if (std::ceil(x.lo) <= std::min(x.hi, -1.0)) AddNan(result, kOutsideDomain);
    }
    if (HasPole(x)) result.causes |= kDivisionByZero;
  }
  result.above = result.above || x.above || (x.below && logarithm);
  if (x.below && !logarithm) AddNan(result, kOutsideDomain);
  return result;
}

Interval OfOrdered(Special function, DType dtype, const Interval& x) {
  // clang-format off
  switch (function) {
    case Special::kTan: return Tangent(x, dtype);
    case Special::kCosh: return Monotone(function, Absolute(x), dtype);
    case Special::kGamma: return Gamma(x, false, dtype);
    case Special::kLogGamma: return Gamma(x, true, dtype);
    default: return Monotone(function, x, dtype);
  }
  // clang-format on
}

}  // namespace

Interval OnSpecial(Special function, DType dtype, const Interval& x) {
  Interval result = IsOrdered(x) ? OfOrdered(function, dtype, x) : Interval();
  result.nan = result.nan || x.nan;
  result.causes = result.IsFinite() ? Causes{0} : static_cast<Causes>(result.causes | x.causes);
  return result;
}

}  // namespace einloom::ranges::scalar
