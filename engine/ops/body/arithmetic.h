// Operators on the numbers of a body, with the types that Python and NumPy's scalars give them.
#ifndef ENGINE_OPS_BODY_ARITHMETIC_H_
#define ENGINE_OPS_BODY_ARITHMETIC_H_

#include <string_view>

#include "engine/ops/body/stage.h"

namespace einloom::ops::body {

// What both are converted to for arithmetic.
NumType Common(NumType a, NumType b);
// The type of a variable that may hold either.
NumType Join(Stage& stage, const Num& a, const Num& b);

Num Convert(Stage& stage, const Num& number, NumType type);
// As Convert, but as NumPy does for an assignment to an element: a Python int has to fit.
Num ConvertToElement(Stage& stage, const Num& number, DType dtype);

Num Truth(Stage& stage, const Num& number);
Num Choose(Stage& stage, const Num& condition, const Num& yes, const Num& no);

// `op` is as in DomainSpec, but not "and", "or", "not", "in" or "is".
Num Unary(Stage& stage, std::string_view op, const Num& a);
Num Binary(Stage& stage, std::string_view op, const Num& a, const Num& b);
Num Compare(Stage& stage, std::string_view op, const Num& a, const Num& b);

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_ARITHMETIC_H_
