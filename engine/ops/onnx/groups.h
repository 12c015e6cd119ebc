// Each of these adds the definitions of its folder.
#ifndef ENGINE_OPS_ONNX_GROUPS_H_
#define ENGINE_OPS_ONNX_GROUPS_H_

#include "engine/ops/definition.h"

namespace einloom::ops {

void AddTensorOperators(Definitions& all);
void AddLayers(Definitions& all);

}  // namespace einloom::ops

#endif  // ENGINE_OPS_ONNX_GROUPS_H_
