// Python's operators on operands, with the broadcasting, the types and the rounding of NumPy's.
#ifndef ENGINE_OPS_ARRAYS_ELEMENTWISE_H_
#define ENGINE_OPS_ARRAYS_ELEMENTWISE_H_

#include <string_view>

#include "engine/ops/arrays/builder.h"

namespace einloom::ops::arrays {

// `op` is as in body/arithmetic.h.
Operand Unary(Builder& b, std::string_view op, const Operand& x);
Operand Binary(Builder& b, std::string_view op, const Operand& x, const Operand& y);
Operand Compare(Builder& b, std::string_view op, const Operand& x, const Operand& y);

Operand Where(Builder& b, const Operand& condition, const Operand& yes, const Operand& no);
Operand Maximum(Builder& b, const Operand& x, const Operand& y);
Operand Minimum(Builder& b, const Operand& x, const Operand& y);

// Of a list of sizes.
Operand Product(Builder& b, const Operands& factors);

}  // namespace einloom::ops::arrays

#endif  // ENGINE_OPS_ARRAYS_ELEMENTWISE_H_
