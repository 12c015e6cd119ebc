// The attributes of a call, as what the keywords of its body stand for.
#ifndef ENGINE_OPS_BODY_KEYWORDS_H_
#define ENGINE_OPS_BODY_KEYWORDS_H_

#include <functional>
#include <string>
#include <vector>

#include "engine/ops/body/stage.h"
#include "engine/ops/call.h"

namespace einloom::ops::body {

// Makes an array of an attribute that is a tensor.
using TensorBinder = std::function<Object(const std::string& name, const Tensor& tensor)>;

// Adds one to `arguments` for each keyword.
void BindKeywords(Stage& stage, const OperatorCall& call, const v1::FunctionSpec& body,
                  std::vector<Object>& arguments, const TensorBinder& bind);

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_KEYWORDS_H_
