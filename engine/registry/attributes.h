// Checks the attributes of a call against those that its operator declares, so that rules and
// bodies meet each in one form only.
#ifndef ENGINE_REGISTRY_ATTRIBUTES_H_
#define ENGINE_REGISTRY_ATTRIBUTES_H_

#include "engine/graph/attribute.h"
#include "od/spec_fwd.h"

namespace einloom::registry {

// Adds the defaults, and gives each attribute its declared type. BOOL is the integer 0 or 1.
// PRIME_TYPE becomes ONNX's type code, and may be given as a name such as "float32" or "FLOAT_32".
// An integer is accepted for a float, and an empty list for any list. Completing twice changes
// nothing. Throws Error (kInvalidArgument) for an undeclared, missing or mistyped attribute.
graph::Attributes CompleteAttributes(const v1::OperatorSpec& op, const graph::Attributes& given);

}  // namespace einloom::registry

#endif  // ENGINE_REGISTRY_ATTRIBUTES_H_
