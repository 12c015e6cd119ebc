#include "engine/core/semiring.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/refuse.h"

namespace einloom {
namespace {

constexpr std::array<std::string_view, 4> kNames = {"plus-times", "max-plus", "min-plus", "log"};

}  // namespace

std::string_view SemiringName(Semiring semiring) { return kNames[static_cast<size_t>(semiring)]; }

Semiring ParseSemiring(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end())
    Refuse("unknown semiring {:?}; use one of {}", name, fmt::join(kNames, ", "));
  return static_cast<Semiring>(found - kNames.begin());
}

double SumIn(Semiring semiring, double a, double b) {
  if (semiring == Semiring::kPlusTimes || std::isnan(a) || std::isnan(b)) return a + b;
  const auto [least, most] = std::minmax(a, b);
  if (semiring == Semiring::kMinPlus) return least;
  if (semiring == Semiring::kMaxPlus || std::isinf(most)) return most;
  return most + std::log1p(std::exp(least - most));
}

}  // namespace einloom
