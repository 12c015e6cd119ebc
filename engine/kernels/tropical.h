// The plain parts of products in the tropical semirings, max-plus and min-plus, for float32 and
// float64. A NaN among the terms of a sum makes it NaN.
#ifndef ENGINE_KERNELS_TROPICAL_H_
#define ENGINE_KERNELS_TROPICAL_H_

#include "engine/core/dtype.h"
#include "engine/core/semiring.h"
#include "engine/kernels/plain.h"

namespace einloom {

ProductKernel FindTropicalKernel(DType dtype, Semiring semiring);

}  // namespace einloom

#endif  // ENGINE_KERNELS_TROPICAL_H_
