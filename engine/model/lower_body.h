// From a body on whole arrays to Terms. Each node that the body makes is lowered at once, as a
// model's own would be, so the passes that follow can't tell the operator from a built-in one.
#ifndef ENGINE_MODEL_LOWER_BODY_H_
#define ENGINE_MODEL_LOWER_BODY_H_

#include <string>

#include "engine/model/wiring.h"
#include "engine/ops/call.h"

namespace einloom::model {

// One of ONNX's operators. Throws Error (kInvalidArgument) unless a body can call it.
Operator FindForBody(const std::string& op_type, int64_t opset);

// `inputs` match the call's arguments. An Evaluator must be serving this thread.
ops::Terms LowerBody(const ops::OperatorCall& call, const v1::FunctionSpec& body,
                     const ops::Terms& inputs, const Services& services);

}  // namespace einloom::model

#endif  // ENGINE_MODEL_LOWER_BODY_H_
