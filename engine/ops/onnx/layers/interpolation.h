// What Resize and GridSample share: the weight of a sample at some distance, and the type in which
// samples are mixed.
#ifndef ENGINE_OPS_ONNX_LAYERS_INTERPOLATION_H_
#define ENGINE_OPS_ONNX_LAYERS_INTERPOLATION_H_

#include "engine/ops/term.h"

namespace einloom::ops::layers {

// The pieces of Keys' cubic with parameter `a`, for a distance up to 1 and from 1 to 2.
template <typename T>
T NearCubic(const T& distance, double a) {
  return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
}
template <typename T>
T FarCubic(const T& distance, double a) {
  return (((distance - 5) * distance + 8) * distance - 4) * a;
}

inline Term ToMixable(const Term& x) {
  if (KindOf(x.dtype()) >= DTypeKind::kFloat) return x;
  return Cast(x, ElementSize(x.dtype()) <= 2 ? DType::kFloat32 : DType::kFloat64);
}

// An integer is the nearest one that the type holds.
inline Term FromMixable(const Term& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return Map([dtype](const Scalar& v) { return Cast(Round(v), dtype); }, x);
}

}  // namespace einloom::ops::layers

#endif  // ENGINE_OPS_ONNX_LAYERS_INTERPOLATION_H_
