// Bounds on a value that is divided by something that grows with it: an exponential by the sum that
// it is in, a deviation by the root of the variance, an element by a norm. The divisor is followed
// back operation by operation, each giving up what its rounding may cost, so any arrangement of
// square, mean, epsilon, root and reciprocal is understood.
#ifndef ENGINE_RANGES_TERMS_QUOTIENTS_H_
#define ENGINE_RANGES_TERMS_QUOTIENTS_H_

#include <optional>
#include <vector>

#include "engine/ranges/terms/formula.h"

namespace einloom::ranges {

// A value is NaN, or no further from `centre` than scale * |factors[0]| * ... + slack.
struct Radius {
  double scale = 1;
  std::vector<Formula::Id> factors = {};  // Such as a LayerNorm's weights. They are finite.
  double slack = 0;
  Formula::Id centre = -1;  // With none, 0.
};

std::optional<Radius> BoundQuotient(Formula& formula, Formula::Id id);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_TERMS_QUOTIENTS_H_
