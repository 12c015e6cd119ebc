// The functions of `math` that a body may call, and int(), float() and round(). Like Python's, they
// work in float64, or on integers.
#ifndef ENGINE_OPS_BODY_MATH_FUNCTIONS_H_
#define ENGINE_OPS_BODY_MATH_FUNCTIONS_H_

#include <optional>
#include <span>
#include <string_view>

#include "engine/ops/body/stage.h"

namespace einloom::ops::body {

// These give nothing unless `name` is such a function, with so many arguments.
std::optional<Object> CallOnFloats(Stage& stage, std::string_view name,
                                   std::span<const Object> arguments);
std::optional<Num> CallOnIntegers(Stage& stage, std::string_view name,
                                  std::span<const Object> arguments);

// Of two floats of one type.
value::Scalar Hypot(const value::Scalar& a, const value::Scalar& b);
value::Scalar CopySign(const value::Scalar& a, const value::Scalar& b);

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_MATH_FUNCTIONS_H_
