// What an einsum's sums and products mean.
#ifndef ENGINE_CORE_SEMIRING_H_
#define ENGINE_CORE_SEMIRING_H_

#include <cstdint>
#include <limits>
#include <string_view>

#include "base/export.h"

namespace einloom {

// The product of all but the first is +, and they are for real floats. The sum of the last is the
// logarithm of the sum of exponentials. In each a NaN among the terms makes the sum NaN.
enum class Semiring : uint8_t { kPlusTimes, kMaxPlus, kMinPlus, kLog };

// "plus-times", "max-plus", "min-plus" or "log".
EINLOOM_EXPORT std::string_view SemiringName(Semiring semiring);
// Throws Error (kInvalidArgument), listing the names.
EINLOOM_EXPORT Semiring ParseSemiring(std::string_view name);

// The sum of no terms.
constexpr double ZeroOf(Semiring semiring) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (semiring == Semiring::kPlusTimes) return 0;
  return semiring == Semiring::kMinPlus ? kInfinity : -kInfinity;
}

EINLOOM_EXPORT double SumIn(Semiring semiring, double a, double b);

}  // namespace einloom

#endif  // ENGINE_CORE_SEMIRING_H_
