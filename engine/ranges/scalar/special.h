// Bounds for the functions of engine/value/special.h, and what they share with those of an Op.
#ifndef ENGINE_RANGES_SCALAR_SPECIAL_H_
#define ENGINE_RANGES_SCALAR_SPECIAL_H_

#include "engine/ranges/interval.h"
#include "engine/value/special.h"

namespace einloom::ranges::scalar {

// As Apply.
Interval OnSpecial(value::Special function, DType dtype, const Interval& x);

// The most and the least that a function gives whose true value is about `value`. It keeps the
// sign, and may flush a subnormal result to 0.
double Upper(double value, DType dtype);
double Lower(double value, DType dtype);

// Whether x may hold `phase` and some whole turns.
bool Passes(const Interval& x, double phase);

}  // namespace einloom::ranges::scalar

#endif  // ENGINE_RANGES_SCALAR_SPECIAL_H_
