// What may be worked out at a point of a nest: a map of some numbers, or a reduction.
#ifndef ENGINE_EXEC_FORMULA_H_
#define ENGINE_EXEC_FORMULA_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <span>

#include "engine/value/operators.h"

namespace einloom {

// It may be called at any later time, so it captures by value. It gets single numbers or SIMD
// vectors, even side by side, so it chooses with Select, has no If, and gives each new value a new
// Scalar. An integer divided by zero is 0.
using MapFunction = std::function<value::Scalar(std::span<const value::Scalar>)>;

// The greatest and the least are NaN if any element is. Of bools they are "any" and "all". With no
// elements they are the type's lowest and highest values, which for floats are infinite.
enum class Reduction : uint8_t { kSum, kProduct, kMax, kMin };

// What a reduction starts from.
inline value::Scalar IdentityOf(Reduction reduction, DType dtype) {
  if (reduction == Reduction::kSum) return value::Cast(0, dtype);
  if (reduction == Reduction::kProduct) return value::Cast(1, dtype);
  if (dtype == DType::kBool) return reduction == Reduction::kMin;
  // Integers saturate.
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return value::Cast(reduction == Reduction::kMin ? kInfinity : -kInfinity, dtype);
}

}  // namespace einloom

#endif  // ENGINE_EXEC_FORMULA_H_
