// Products of floats and quantised weights, which stay in fields of 4 or 8 bits. Each weight is
// widened to just the float that DequantizeLinear would give.
#ifndef ENGINE_OPS_ONNX_LAYERS_CODED_PRODUCTS_H_
#define ENGINE_OPS_ONNX_LAYERS_CODED_PRODUCTS_H_

#include <optional>

#include "engine/ops/term.h"

namespace einloom::ops::layers {

// As MatMul of `a` and a matrix, whose parameters may go by blocks of its rows. Nothing if the
// weights are better widened beforehand.
std::optional<Term> CodedProduct(const Term& a, const Quantised& weights);

}  // namespace einloom::ops::layers

#endif  // ENGINE_OPS_ONNX_LAYERS_CODED_PRODUCTS_H_
