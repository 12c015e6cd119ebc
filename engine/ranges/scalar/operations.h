// The parts of Apply. Their operands are not empty, and their results have only the causes that
// the operation itself adds.
#ifndef ENGINE_RANGES_SCALAR_OPERATIONS_H_
#define ENGINE_RANGES_SCALAR_OPERATIONS_H_

#include <span>

#include "engine/ranges/interval.h"

namespace einloom::ranges::scalar {

// Every integer of a smaller magnitude is a double, and so are its neighbours.
inline constexpr double kExactIntegers = 0x1p53;

inline bool IsFloat(DType dtype) { return KindOf(dtype) >= DTypeKind::kFloat; }
inline bool Holds(const Interval& x, double number) { return x.lo <= number && number <= x.hi; }
inline bool HasInfinity(const Interval& x) { return x.below || x.above; }
inline bool IsOrdered(const Interval& x) { return x.HasNumbers() || HasInfinity(x); }  // May be.
inline Interval Numbers(const Interval& x) { return {x.lo, x.hi}; }

// The finite values of x from lo to hi.
inline Interval Within(const Interval& x, double lo, double hi) {
  const Interval part{std::max(x.lo, lo), std::min(x.hi, hi)};
  return part.HasNumbers() ? part : Interval{};
}

inline void Include(Interval& x, double number) { x = Join(x, Point(number)); }

inline void AddNan(Interval& x, Causes cause) {
  x.nan = true;
  x.causes |= cause;
}

inline Interval Negate(const Interval& x) {
  return {0 - x.hi, 0 - x.lo, x.above, x.below, x.nan, x.causes};
}

// From the rounded ends of a result of finite operands, where an infinite end is an overflow.
Interval FromEnds(double lo, double hi, DType dtype);

Interval Absolute(const Interval& x);
Interval Square(const Interval& x, DType dtype);  // Of floats, as is the next.
Interval AddToProduct(const Interval& product, const Interval& addend, DType dtype);

Interval OnFloats(Op op, DType dtype, std::span<const Interval> operands);
// Exp, Log, Tanh, Erf, Sin, Cos, Pow and Atan2.
Interval OnFunctions(Op op, DType dtype, std::span<const Interval> operands);
Interval OnIntegers(Op op, DType dtype, std::span<const Interval> operands);  // And on bools.

Interval Convert(const Interval& x, DType from, DType to);
Interval Reinterpret(const Interval& x, DType from, DType to);

}  // namespace einloom::ranges::scalar

#endif  // ENGINE_RANGES_SCALAR_OPERATIONS_H_
