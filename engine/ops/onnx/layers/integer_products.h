// Products of quantised bytes, as exact sums in int32, on the quickest kernels that suit them.
#ifndef ENGINE_OPS_ONNX_LAYERS_INTEGER_PRODUCTS_H_
#define ENGINE_OPS_ONNX_LAYERS_INTEGER_PRODUCTS_H_

#include <functional>
#include <optional>

#include "engine/ops/definition.h"

namespace einloom::ops::layers {

// One way to multiply two tensors.
struct Product {
  // `padding` stands for the elements outside `a`. If it holds nothing, those are 0.
  std::function<Term(const Term& a, const Term& b, std::optional<DType> result_type,
                     const Term& padding)>
      multiply;
  int kept = -1;  // The axis of `b` that is not summed, if there is just one.
  int in_result = -1;
  Size neighbours;  // Of the terms of a sum, those that may lie side by side in both.
  Size terms;
};

Product MatMulProduct(const Term& a, const Term& b);
Product ConvProduct(const TypedNode& node, const Term& weights);  // It refers to `node`.

// The scales are not read. It wraps, as a sum of int32s would.
Term IntegerProduct(const Product& product, const Quantised& a, const Quantised& b);

// Of floats. If both were dequantised, it multiplies their bytes and scales the sums.
Term FloatProduct(const Product& product, const Term& a, const Term& b);

}  // namespace einloom::ops::layers

#endif  // ENGINE_OPS_ONNX_LAYERS_INTEGER_PRODUCTS_H_
