#include "engine/ops/onnx/tensor/power.h"

#include <cmath>

#include "engine/ops/onnx/tensor/functions.h"

namespace einloom::ops::tensor {
namespace {

// Each multiplication rounds, so a higher power would be noticeably less accurate than pow's.
constexpr double kMostMultiplied = 8;

Scalar Multiplied(const Scalar& x, int times) {
  if (times == 0) return value::Cast(1, x.Type());
  if (times == 1) return x;
  const Scalar root = Multiplied(x, times / 2);
  return times % 2 == 0 ? root * root : root * root * x;
}

// As pow has it, the roots of -0 and of minus infinity are positive.
Scalar Root(const Scalar& x) { return Select(x == -kInfinity, kInfinity, Abs(Sqrt(x))); }

// Empty if there is no cheap way.
MapFunction FixedPower(double exponent, bool of_float) {
  if (of_float && exponent == 0.5) return [](auto x) { return Root(x[0]); };
  if (of_float && exponent == -0.5) return [](auto x) { return 1 / Root(x[0]); };
  if (exponent != std::floor(exponent) || std::abs(exponent) > kMostMultiplied) return {};
  const int times = static_cast<int>(exponent);
  if (times >= 0) return [times](auto x) { return Multiplied(x[0], times); };
  if (of_float) return [times](auto x) { return Multiplied(1 / x[0], -times); };
  return {};
}

// A map has no loop, so this takes a step for each bit of the exponent.
Scalar IntegerPower(const Scalar& base, const Scalar& exponent) {
  Scalar power = Select((exponent & 1) != 0, base, 1);
  Scalar square = base;
  for (int bit = 1; bit < 8 * ElementSize(exponent.Type()); ++bit) {
    square *= square;
    power = Select(((exponent >> bit) & 1) != 0, power * square, power);
  }
  return Select(exponent < 0 && Abs(base) != 1, 0, power);
}

Scalar AnyPower(const Scalar& base, const Scalar& exponent) {
  const auto is_integer = [](const Scalar& x) { return KindOf(x.Type()) == DTypeKind::kInteger; };
  if (is_integer(base) && is_integer(exponent)) return IntegerPower(base, exponent);
  if (base.Type() == exponent.Type()) return Pow(base, exponent);
  return Cast(Pow(value::Cast<double>(base), value::Cast<double>(exponent)), base.Type());
}

}  // namespace

Term Power(const Term& base, const Term& exponent) {
  if (exponent.IsConstant() && exponent.count() == 1) {
    const bool of_float = KindOf(base.dtype()) == DTypeKind::kFloat;
    // The exponent stays an input, since its axes count in the result's shape.
    if (const MapFunction power = FixedPower(exponent.Reals()[0], of_float)) {
      return MapAll(power, {base, exponent});
    }
  }
  return Map(AnyPower, base, exponent);
}

}  // namespace einloom::ops::tensor
