// Rounds numbers to the values of a narrow type, and gives them in its carrier.
#ifndef ENGINE_OPS_ONNX_TENSOR_NARROWING_H_
#define ENGINE_OPS_ONNX_TENSOR_NARROWING_H_

#include <string_view>

#include "engine/graph/narrow_types.h"
#include "engine/ops/definition.h"

namespace einloom::ops::tensor {

// Null if the node lacks the attribute, or if that names another type.
const graph::NarrowType* NarrowTypeIn(const TypedNode& node, std::string_view attribute);

// As Cast does, by the node's attributes `saturate` and `round_mode`. Integers wrap.
Term Narrowed(const TypedNode& node, const Term& x, const graph::NarrowType& type);

}  // namespace einloom::ops::tensor

#endif  // ENGINE_OPS_ONNX_TENSOR_NARROWING_H_
