// Reductions and matrix products, written in the library itself. 16-bit floats are summed in
// float32 and rounded once. For large products, the einsum engine is faster.
#ifndef ENGINE_VALUE_LINEAR_ALGEBRA_H_
#define ENGINE_VALUE_LINEAR_ALGEBRA_H_

#include <cstdint>

#include "engine/value/scalar.h"
#include "engine/value/value.h"

namespace einloom::value {

enum class Order : uint8_t {
  kSequential,  // One term after another, in row-major order, as a plain loop adds them.
  kAny,         // In SIMD lanes, with fused multiply-adds. Contexts with equal vector_bytes agree.
};

// Sums keep the type of their terms, as in einsum: integers wrap, and bools are joined by "or".
Scalar Sum(const Value& array, Order order = Order::kSequential);
Scalar Dot(const Vector& a, const Vector& b, Order order = Order::kSequential);

// NaN if any element is. An empty array is an error.
Scalar Min(const Value& array);
Scalar Max(const Value& array);

// a·x and a·b, as new arrays.
Vector GEMV(const Matrix& a, const Vector& x, Order order = Order::kSequential);
Matrix GEMM(const Matrix& a, const Matrix& b, Order order = Order::kSequential);

// y = alpha·a·x + beta·y, and c = alpha·a·b + beta·c. If beta is 0, the old elements don't count.
void GEMV(const Scalar& alpha, const Matrix& a, const Vector& x, const Scalar& beta,
          const Vector& y, Order order = Order::kSequential);
void GEMM(const Scalar& alpha, const Matrix& a, const Matrix& b, const Scalar& beta,
          const Matrix& c, Order order = Order::kSequential);

}  // namespace einloom::value

#endif  // ENGINE_VALUE_LINEAR_ALGEBRA_H_
