// Tells a mask from an infinite weight. A mask is -Inf that is added or selected, or +Inf that is
// only selected, as before a ReduceMin.
#ifndef ENGINE_RANGES_WALK_MASKS_H_
#define ENGINE_RANGES_WALK_MASKS_H_

#include <set>
#include <string_view>

#include "engine/model/wiring.h"

namespace einloom::ranges {

// Whether each element of its results is one of its operands'.
inline bool OnlySelects(const model::Op& op) {
  static const std::set<std::string_view> kSelections = {"Cast",
                                                         "CastLike",
                                                         "Clip",
                                                         "Compress",
                                                         "GlobalMaxPool",
                                                         "Max",
                                                         "MaxPool",
                                                         "Min",
                                                         "OneHot",
                                                         "ReduceMax",
                                                         "ReduceMin",
                                                         "Scatter",
                                                         "ScatterElements",
                                                         "ScatterND",
                                                         "TensorScatter",
                                                         "TopK",
                                                         "Trilu",
                                                         "Unique",
                                                         "Where"};
  return op.what.definition != nullptr && (op.what.definition->kind == ops::Kind::kView ||
                                           op.what.definition->kind == ops::Kind::kSequence ||
                                           kSelections.contains(op.site->op_type));
}

// Whether the operator multiplies by this input.
inline bool IsFactor(std::string_view op_type, size_t input) {
  static const std::set<std::string_view> kProducts = {"Conv",   "ConvTranspose", "Div",  "Gemm",
                                                       "MatMul", "Mul",           "PRelu"};
  return op_type == "Einsum" ||
         (input < 2 && (kProducts.contains(op_type) || op_type.ends_with("Normalization")));
}

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_WALK_MASKS_H_
