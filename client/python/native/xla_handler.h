// The function through which programs that XLA has compiled call the engine. It runs on XLA's
// threads, and never touches Python.
//
// A call has the attributes `equation`, which is text, and `wrt`, an array of int32. If that is
// empty, the inputs are the operands and the output is their einsum. Otherwise a cotangent follows
// the operands, and the outputs are the gradients of those in `wrt`.
#ifndef CLIENT_PYTHON_NATIVE_XLA_HANDLER_H_
#define CLIENT_PYTHON_NATIVE_XLA_HANDLER_H_

#include <memory>

#include "engine/api/engine.h"

namespace einloom::python {

// Returns the function's address. From now on it calls `engine`, which is never destroyed.
void* XlaHandler(std::shared_ptr<Engine> engine);

}  // namespace einloom::python

#endif  // CLIENT_PYTHON_NATIVE_XLA_HANDLER_H_
