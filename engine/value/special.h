// Functions of one float that a kernel takes from the C library, in float64. Both contexts call the
// same library, so they give the same bits.
#ifndef ENGINE_VALUE_SPECIAL_H_
#define ENGINE_VALUE_SPECIAL_H_

#include <cstdint>

#include "engine/value/scalar.h"

namespace einloom::value {

// clang-format off
enum class Special : uint8_t {
  kExp2, kExpM1, kLog2, kLog10, kLog1P, kCbrt, kTan, kAsin, kAcos, kAtan, kSinh, kCosh, kAsinh,
  kAcosh, kAtanh, kErfc, kGamma, kLogGamma,
};
// clang-format on

const char* NameInC(Special function);
double Evaluate(Special function, double x);

// `x` is a float of one lane, and the result has its type.
Scalar Evaluate(Special function, const Scalar& x);

// Returns `value`, which a formula has given for the function at `x`, both in float32. Ranges then
// bound the function and not the formula, so it must be within their kFunctionError.
Scalar StandingFor(Special function, const Scalar& x, const Scalar& value);

}  // namespace einloom::value

#endif  // ENGINE_VALUE_SPECIAL_H_
