// How far a tensor of a converted model is from the original's.
#ifndef ENGINE_HALF_DIFFERENCE_H_
#define ENGINE_HALF_DIFFERENCE_H_

#include "engine/core/tensor.h"
#include "engine/ranges/interval.h"

namespace einloom::half {

struct Difference {
  double absolute = 0;   // The greatest. It is infinite if only the original's element is finite.
  double magnitude = 0;  // The greatest of the original's finite elements.
  // The same two as sums of squares, which single elements sway less.
  double squares = 0;
  double magnitude_squares = 0;
};

// Both are row-major, and may differ in type. Elements of `wanted` that are NaN or infinite, or
// below `floor`, don't count.
Difference Compare(const Tensor& wanted, const Tensor& got, double floor = -ranges::kInfinity);

inline double Share(double absolute, double magnitude) {
  return absolute == 0 ? 0 : absolute / magnitude;
}

}  // namespace einloom::half

#endif  // ENGINE_HALF_DIFFERENCE_H_
