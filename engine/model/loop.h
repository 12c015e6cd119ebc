// ONNX's Loop, around whatever runs its body. All the Terms here are constants.
#ifndef ENGINE_MODEL_LOOP_H_
#define ENGINE_MODEL_LOOP_H_

#include <functional>
#include <map>

#include "engine/model/wiring.h"

namespace einloom::model {

// Throws Error unless it is one bool.
bool ReadCondition(const ops::Term& condition);

// `values` has the op's inputs, and `run_body` takes and gives those of its body.
ops::Terms RunLoop(const Op& op, const std::map<TensorId, ops::Term>& values,
                   const Services& services,
                   const std::function<ops::Terms(const ops::Terms&)>& run_body);

}  // namespace einloom::model

#endif  // ENGINE_MODEL_LOOP_H_
