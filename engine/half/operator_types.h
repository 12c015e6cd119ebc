// Where ONNX lets a 16-bit float stand in for float32. einloom's own rules take every float type in
// every opset, so they can't tell what another runtime would refuse.
#ifndef ENGINE_HALF_OPERATOR_TYPES_H_
#define ENGINE_HALF_OPERATOR_TYPES_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "engine/core/dtype.h"

namespace einloom::half {

// Whether one of ONNX's own operators takes `dtype`, which is float16 or bfloat16, in this opset.
bool TakesType(std::string_view op_type, int64_t opset, DType dtype);

// Whether an input is a setting, such as Resize's scales, whose type doesn't follow the data's.
bool IsSetting(std::string_view op_type, size_t input);

}  // namespace einloom::half

#endif  // ENGINE_HALF_OPERATOR_TYPES_H_
