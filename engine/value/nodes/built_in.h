// The nodes that come with the library. Each adds one of ONNX's operators to the model of its
// ports, and follows ONNX's rules: shapes broadcast, but types are never promoted.
#ifndef ENGINE_VALUE_NODES_BUILT_IN_H_
#define ENGINE_VALUE_NODES_BUILT_IN_H_

#include "engine/value/nodes/model.h"

namespace einloom::value {

Port Plus(const Port& a, const Port& b);
Port Minus(const Port& a, const Port& b);
Port Times(const Port& a, const Port& b);
Port Divide(const Port& a, const Port& b);
Port Pow(const Port& a, const Port& b);
Port Min(const Port& a, const Port& b);
Port Max(const Port& a, const Port& b);

Port Abs(const Port& x);
Port Floor(const Port& x);
Port Sqrt(const Port& x);
Port Exp(const Port& x);
Port Log(const Port& x);
Port Tanh(const Port& x);
Port Erf(const Port& x);
Port Sin(const Port& x);
Port Cos(const Port& x);

Port Cast(const Port& x, DType dtype);

// As numpy.matmul: either may be a vector, and axes before the last two broadcast.
Port MatMul(const Port& a, const Port& b);

}  // namespace einloom::value

#endif  // ENGINE_VALUE_NODES_BUILT_IN_H_
