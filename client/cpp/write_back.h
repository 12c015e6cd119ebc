// Delivers a result that was computed elsewhere to the caller's `out`, which may have any strides.
#ifndef CLIENT_CPP_WRITE_BACK_H_
#define CLIENT_CPP_WRITE_BACK_H_

#include "engine/core/tensor.h"

namespace einloom {

// `result` is row-major. Throws Error (kInternal) if it differs from `out` in type or shape.
void WriteBack(const Tensor& result, const Tensor& out);

}  // namespace einloom

#endif  // CLIENT_CPP_WRITE_BACK_H_
