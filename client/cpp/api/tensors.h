// Joins the public views to the engine's Tensor.
#ifndef CLIENT_CPP_API_TENSORS_H_
#define CLIENT_CPP_API_TENSORS_H_

#include "einloom/tensor_view.h"
#include "engine/core/tensor.h"

namespace einloom {

// Throws Error (kInvalidArgument) for a number that was cast to DType and names no type.
void CheckDType(DType dtype);

// It borrows the elements. The engine writes only to a request's `out`.
Tensor TensorOf(const TensorView& view);

// `result` is row-major. It is copied only if it borrows its elements, as a model's output does
// when it is just one of the inputs.
OwnedTensor OwnResult(Tensor result);

}  // namespace einloom

#endif  // CLIENT_CPP_API_TENSORS_H_
