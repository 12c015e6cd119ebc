// The operators that add one term after another to a sum that lies in their result. Over many terms
// a float32 sum drifts, so their definitions keep it in double precision. Other runtimes don't, and
// bounds that are to hold there ask for the plain sum too.
#ifndef ENGINE_OPS_ONNX_TENSOR_RUNNING_SUMS_H_
#define ENGINE_OPS_ONNX_TENSOR_RUNNING_SUMS_H_

#include "engine/ops/definition.h"

namespace einloom::ops::tensor {

enum class Running : uint8_t { kWide, kPlain };

// So many equal terms are right to about 1e-6 in float32, so they aren't worth the conversions.
inline constexpr int64_t kMostPlainTerms = 128;

inline DType RunningType(DType dtype, Size terms, Running running) {
  if (running == Running::kPlain || (terms.IsFixed() && terms <= kMostPlainTerms)) return dtype;
  if (dtype == DType::kComplex64) return DType::kComplex128;
  return dtype == DType::kFloat32 ? DType::kFloat64 : dtype;
}

// These don't read `node.results`.
Term CumSum(const TypedNode& node, Running running);
Term ScatterElements(const TypedNode& node, Running running);
Term ScatterTuples(const TypedNode& node, Running running);

}  // namespace einloom::ops::tensor

#endif  // ENGINE_OPS_ONNX_TENSOR_RUNNING_SUMS_H_
