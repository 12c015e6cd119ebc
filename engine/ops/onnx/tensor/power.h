// Powers, by multiplication wherever that will do: the C library's pow doesn't vectorise.
#ifndef ENGINE_OPS_ONNX_TENSOR_POWER_H_
#define ENGINE_OPS_ONNX_TENSOR_POWER_H_

#include "engine/ops/term.h"

namespace einloom::ops::tensor {

// The two broadcast, and may differ in type. The result has that of `base`, so an integer to a
// negative power is cut toward zero.
Term Power(const Term& base, const Term& exponent);

}  // namespace einloom::ops::tensor

#endif  // ENGINE_OPS_ONNX_TENSOR_POWER_H_
