// Works out the arithmetic with which exporters compute shapes, on lists of open sizes.
#ifndef ENGINE_MODEL_FOLD_SIZES_H_
#define ENGINE_MODEL_FOLD_SIZES_H_

#include <optional>
#include <string_view>

#include "engine/ops/definition.h"

namespace einloom::model {

// The result of one of ONNX's operators, if its inputs are known and some are open. Otherwise the
// model works it out as it runs.
std::optional<ops::Term> FoldSizes(std::string_view op_type, const ops::TypedNode& node);

}  // namespace einloom::model

#endif  // ENGINE_MODEL_FOLD_SIZES_H_
