#include "engine/ops/onnx/tensor/functions.h"

#include <numbers>

#include "engine/value/operators.h"

namespace einloom::ops::tensor {
namespace {

using value::Scalar;

// From here on x² + 1 rounds to x², even in float64, while x² is still far from overflowing.
constexpr double kHuge = 0x1p28;

// An odd function at x, from its value at |x|.
Scalar Odd(const Scalar& x, const Scalar& at_magnitude) {
  return Select(x < 0, -at_magnitude, Select(x == 0, x, at_magnitude));
}

// sqrt(1 - x²), factored so that it stays accurate near 1.
Scalar OtherSide(const Scalar& x) { return Sqrt((1 - x) * (1 + x)); }

// exp(a) / 2, which is finite for some a whose exp(a) is not.
Scalar HalfExp(const Scalar& a) {
  const Scalar root = Exp(a * 0.5);
  return root * 0.5 * root;
}

}  // namespace

Scalar ExpM1OfNegative(const Scalar& x) {
  const Scalar t = Tanh(x * 0.5);
  return (t + t) / (1 - t);
}

Scalar ExpM1(const Scalar& x) { return Select(x < 1, ExpM1OfNegative(x), Exp(x) - 1); }

// The quotient makes up for what rounding the sum lost.
Scalar Log1P(const Scalar& x) {
  const Scalar sum = x + 1;
  return Select(sum == 1 || sum == kInfinity, x, Log(sum) * (x / (sum - 1)));
}

Scalar Swish(const Scalar& x, double alpha) { return x * (1 / (1 + Exp(x * -alpha))); }

Scalar Softplus(const Scalar& x) { return Max(x, 0) + Log1P(Exp(-Abs(x))); }

Scalar Asin(const Scalar& x) { return Atan2(x, OtherSide(x)); }

Scalar Acos(const Scalar& x) { return Atan2(OtherSide(x), x); }

Scalar Sinh(const Scalar& x) {
  const Scalar t = Tanh(x * 0.5);
  const Scalar half = HalfExp(Abs(x));
  return Select(Abs(x) < 1, (t + t) / (1 - t * t), Odd(x, half - 0.25 / half));
}

Scalar Cosh(const Scalar& x) {
  const Scalar half = HalfExp(Abs(x));
  return half + 0.25 / half;
}

Scalar Asinh(const Scalar& x) {
  const Scalar a = Abs(x);
  const Scalar near = Log1P(a + a * a / (1 + Sqrt(1 + a * a)));
  return Odd(x, Select(a > kHuge, Log(a) + std::numbers::ln2, near));
}

Scalar Acosh(const Scalar& x) {
  const Scalar near = Log1P(x - 1 + Sqrt(x - 1) * Sqrt(x + 1));
  return Select(x > kHuge, Log(x) + std::numbers::ln2, near);
}

Scalar Atanh(const Scalar& x) {
  const Scalar a = Abs(x);
  return Odd(x, Log1P((a + a) / (1 - a)) * 0.5);
}

}  // namespace einloom::ops::tensor
