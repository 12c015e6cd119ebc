// Converts between the engine's types and those of the rules' run-time library, which knows nothing
// of the engine.
#ifndef ENGINE_REGISTRY_RULE_INPUTS_H_
#define ENGINE_REGISTRY_RULE_INPUTS_H_

#include <optional>
#include <span>

#include "engine/core/dtype.h"
#include "engine/core/tensor.h"
#include "engine/graph/attribute.h"
#include "od/cpp/runtime/model.h"

namespace einloom::registry {

// ONNX's type code UNDEFINED, which stands for PrimeType.VOID in an attribute.
inline constexpr int64_t kOnnxVoid = 0;

od::rules::PrimeType PrimeTypeOf(std::optional<DType> dtype);
std::optional<DType> DTypeOf(od::rules::PrimeType type);

// The type of a constant. It borrows the tensor, and reads no element until one is asked for.
od::rules::TensorType ConstantType(const Tensor& tensor);

// It borrows the tensors. Throws od::rules::RuleError for what no attribute can be declared as.
od::rules::Attributes RuleAttributes(std::span<const od::rules::AttributeInfo> declared,
                                     const graph::Attributes& given);

}  // namespace einloom::registry

#endif  // ENGINE_REGISTRY_RULE_INPUTS_H_
