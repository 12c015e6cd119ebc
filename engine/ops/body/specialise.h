// Turns an operator's body into code written with Values. It goes through the syntax tree with the
// shapes and attributes of one call in hand, works out all that follows from them, and keeps the
// rest as instructions.
#ifndef ENGINE_OPS_BODY_SPECIALISE_H_
#define ENGINE_OPS_BODY_SPECIALISE_H_

#include "engine/ops/call.h"

namespace einloom::ops::body {

// The definition takes the arguments that are present, row-major, and returns the results. Throws
// Error, with the body's file and line, if the body is wrong for them or past a limit.
FillFunction Specialise(const OperatorCall& call);

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_SPECIALISE_H_
