// Functions of one float that the Value library lacks, made of those that it has. Each is within a
// few units in the last place for small and large arguments alike, and has no branch.
#ifndef ENGINE_OPS_ONNX_TENSOR_FUNCTIONS_H_
#define ENGINE_OPS_ONNX_TENSOR_FUNCTIONS_H_

#include <limits>

#include "engine/value/scalar.h"

namespace einloom::ops::tensor {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

value::Scalar ExpM1(const value::Scalar& x);  // exp(x) - 1.
// The same for x <= 0, at half the cost.
value::Scalar ExpM1OfNegative(const value::Scalar& x);
value::Scalar Log1P(const value::Scalar& x);  // log(1 + x).
value::Scalar Swish(const value::Scalar& x, double alpha);
value::Scalar Softplus(const value::Scalar& x);

value::Scalar Asin(const value::Scalar& x);
value::Scalar Acos(const value::Scalar& x);
value::Scalar Sinh(const value::Scalar& x);
value::Scalar Cosh(const value::Scalar& x);
value::Scalar Asinh(const value::Scalar& x);
value::Scalar Acosh(const value::Scalar& x);
value::Scalar Atanh(const value::Scalar& x);

}  // namespace einloom::ops::tensor

#endif  // ENGINE_OPS_ONNX_TENSOR_FUNCTIONS_H_
