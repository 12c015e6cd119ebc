#include "engine/ops/onnx/tensor/narrowing.h"

#include <bit>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

namespace einloom::ops::tensor {
namespace {

using graph::NarrowType;
using Special = NarrowType::Special;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// The greatest power of two that is not above `magnitude`, from 2^first to the type's last. It is
// a binary search and not a mask of bits, so that intervals can follow it.
Scalar PowerBelow(const Scalar& magnitude, int first, const NarrowType& type) {
  const auto doublings = static_cast<unsigned>(std::ilogb(type.most) - first);
  const Scalar within = Min(magnitude, type.most);
  // A Scalar that is assigned to keeps its lanes, so each step has a new one.
  std::vector<Scalar> powers = {value::Cast(std::ldexp(1, first), magnitude.Type())};
  for (unsigned shift = std::bit_floor(doublings); shift > 0; shift /= 2) {
    const Scalar higher = powers.back() * std::ldexp(1, static_cast<int>(shift));
    powers.push_back(Select(within >= higher, higher, powers.back()));
  }
  return powers.back();
}

Scalar Clamped(const Scalar& x, const NarrowType& type) {
  return Min(Max(x, type.least), type.most);
}

Scalar ToFloat(const Scalar& x, const NarrowType& type, bool saturate) {
  const Scalar step = PowerBelow(Abs(x), 1 - type.bias, type) * std::ldexp(1, -type.mantissa_bits);
  const Scalar rounded = Round(x / step) * step;
  const Scalar y =
      type.special == Special::kNegativeZero ? Select(rounded == 0, 0, rounded) : rounded;
  // A type without NaN has nothing to overflow to either.
  if (type.special == Special::kNone) return Select(x <= HUGE_VAL, Clamped(y, type), type.most);
  if (saturate) return Clamped(y, type);
  const bool has_infinity = type.special == Special::kIeee;
  return Select(y > type.most, has_infinity ? HUGE_VAL : kNan,
                Select(y < type.least, has_infinity ? -HUGE_VAL : kNan, y));
}

Scalar ToPowerOfTwo(const Scalar& x, const NarrowType& type, bool saturate,
                    const std::string& mode) {
  const Scalar magnitude = Abs(x);
  const Scalar below = PowerBelow(magnitude, -type.bias, type);
  const Scalar rises = mode == "up" ? magnitude > below : magnitude >= 1.5 * below;
  const Scalar y = mode == "down" ? below : Select(rises, 2 * below, below);
  if (saturate) return Select(x <= HUGE_VAL, Min(y, type.most), x);
  return Select(magnitude >= type.least && magnitude <= type.most, y, kNan);
}

Scalar ToInteger(const Scalar& x, const NarrowType& type) {
  const Scalar whole = value::Cast<int64_t>(KindOf(x.Type()) == DTypeKind::kFloat ? Round(x) : x);
  const auto least = static_cast<int64_t>(type.least);
  return ((whole - least) & ((1 << type.bits) - 1)) + least;
}

}  // namespace

const NarrowType* NarrowTypeIn(const TypedNode& node, std::string_view attribute) {
  return node.HasAttribute(attribute) ? graph::FindNarrowType(node.Int(attribute)) : nullptr;
}

Term Narrowed(const TypedNode& node, const Term& x, const NarrowType& type) {
  if (!type.IsFloat())
    return Map([type](const Scalar& v) { return Cast(ToInteger(v, type), type.carrier); }, x);
  const bool saturate = !node.HasAttribute("saturate") || node.Int("saturate") != 0;
  const std::string mode = node.HasAttribute("round_mode") ? node.String("round_mode") : "up";
  // An integer that float32 would round is past the range of any but the powers of two.
  const DType work =
      type.IsPowerOfTwo() || x.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  const auto round = [=](const Scalar& v) {
    return Cast(
        type.IsPowerOfTwo() ? ToPowerOfTwo(v, type, saturate, mode) : ToFloat(v, type, saturate),
        type.carrier);
  };
  return Map(round, Cast(x, work));
}

}  // namespace einloom::ops::tensor
