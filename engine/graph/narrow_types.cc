#include "engine/graph/narrow_types.h"

#include <array>
#include <cmath>
#include <limits>

#include "engine/graph/graph.h"

namespace einloom::graph {
namespace {

using enum NarrowType::Special;
using enum DType;

constexpr auto kTypes = std::to_array<NarrowType>({
    {17, kBFloat16, 8, -448, 448, 3, 7, kAllOnes},
    {18, kBFloat16, 8, -240, 240, 3, 8, kNegativeZero},
    {19, kBFloat16, 8, -57344, 57344, 2, 15, kIeee},
    {20, kBFloat16, 8, -57344, 57344, 2, 16, kNegativeZero},
    {21, kUint8, 4, 0, 15},
    {22, kInt8, 4, -8, 7},
    {23, kBFloat16, 4, -6, 6, 1, 1},
    {24, kBFloat16, 8, 0x1p-127, 0x1p127, 0, 127, kAllOnes},
    {25, kUint8, 2, 0, 3},
    {26, kInt8, 2, -2, 1},
    {27, kBFloat16, 6, -7.5, 7.5, 3, 1},
    {28, kBFloat16, 6, -28, 28, 2, 3},
});

}  // namespace

double NarrowType::Decode(unsigned pattern) const {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  const int all = 1 << bits;
  const auto own = static_cast<int>(pattern % all);
  if (!IsFloat()) return own > most ? own - all : own;
  if (IsPowerOfTwo()) return own == all - 1 ? kNan : std::ldexp(1, own - bias);
  if (special == kNegativeZero && own == all / 2) return kNan;
  const int unit = 1 << mantissa_bits;
  const int exponent = own % (all / 2) / unit;
  const int mantissa = own % unit;
  double magnitude = exponent == 0 ? std::ldexp(mantissa, 1 - bias - mantissa_bits)
                                   : std::ldexp(unit + mantissa, exponent - bias - mantissa_bits);
  if (magnitude > most) magnitude = special == kIeee && mantissa == 0 ? HUGE_VAL : kNan;
  return own < all / 2 ? magnitude : -magnitude;
}

const NarrowType* FindNarrowType(int64_t code) {
  for (const NarrowType& type : kTypes) {
    if (type.code == code) return &type;
  }
  return nullptr;
}

const NarrowType* FindNarrowType(std::string_view name) {
  for (const NarrowType& type : kTypes) {
    if (!name.empty() && OnnxTypeName(type.code) == name) return &type;
  }
  return nullptr;
}

}  // namespace einloom::graph
