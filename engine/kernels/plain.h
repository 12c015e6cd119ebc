// Plain loops along one strided run of elements. They serve scaling, the rarer conversions
// between types, and every type on a CPU without SIMD. Strides count elements.
#ifndef ENGINE_KERNELS_PLAIN_H_
#define ENGINE_KERNELS_PLAIN_H_

#include <complex>
#include <cstdint>

#include "engine/core/dtype.h"

namespace einloom {

struct InputRun {
  const void* data = nullptr;
  int64_t stride = 1;
};

struct OutputRun {
  void* data = nullptr;
  int64_t stride = 1;
};

// to = from, converted as ConvertElement does.
using ConvertKernel = void (*)(int64_t count, InputRun from, OutputRun to);
ConvertKernel FindConvertKernel(DType from, DType to);

// c = a * b, plus the old c if `accumulate`. If c's stride is 0, it gets the sum of the products.
// Integers wrap, and bool has OR for plus and AND for times. Not for the 16-bit floats.
using ProductKernel = void (*)(int64_t count, InputRun a, InputRun b, OutputRun c, bool accumulate);
ProductKernel FindProductKernel(DType dtype);

struct Scaling {
  std::complex<double> alpha = 1;
  std::complex<double> beta = 0;
};

// x = alpha * x + beta * y, over contiguous runs, with x conjugated first if `conjugate`. If beta
// is 0, y is not read. The factors must be values of the type. Not for the 16-bit floats.
using ScaleKernel = void (*)(int64_t count, void* x, const void* y, const Scaling& scaling,
                             bool conjugate);
ScaleKernel FindScaleKernel(DType dtype);

}  // namespace einloom

#endif  // ENGINE_KERNELS_PLAIN_H_
