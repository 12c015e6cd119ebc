// The relations that come of taking a row's greatest, least or mean element off each of its
// elements, and of dividing them by their sum.
#ifndef ENGINE_RANGES_TERMS_SHIFTS_H_
#define ENGINE_RANGES_TERMS_SHIFTS_H_

#include <optional>
#include <utility>

#include "engine/ranges/terms/formula.h"

namespace einloom::ranges {

// The two sides of a - b, or of a + (-b).
std::optional<std::pair<Formula::Id, Formula::Id>> AsDifference(Formula& formula, Formula::Id id);

// Whether `top` is never less than `x`, or for kMin never greater, unless it is NaN.
bool Outdoes(Formula& formula, Formula::Id top, Formula::Id x, ops::Reduction reduction);

// Bounds on x - max(x), x - min(x) or x - mean(x), either way round.
std::optional<Interval> BoundDifference(Formula& formula, Formula::Id id);

// A value that `element` reaches somewhere along `axes`, as exp(x - max(x)) reaches 1.
std::optional<double> ReachedAlong(Formula& formula, Formula::Id element, const ops::Axes& axes);

// Bounds on the exact sum along `axes` of elements that are shares of a whole, as those of a
// softmax or of a one-hot row are. None is negative. It holds unless one is NaN.
std::optional<Interval> TotalAlong(Formula& formula, Formula::Id element, const ops::Axes& axes);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_TERMS_SHIFTS_H_
