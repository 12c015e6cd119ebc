#include "examples/convolution.h"

namespace einloom::examples {

using namespace value;  // NOLINT(google-build-using-namespace)
using value::Tensor;

namespace {

int64_t Places(int64_t input, int64_t filter, int64_t stride) {
  return input < filter ? 0 : (input - filter) / stride + 1;
}

}  // namespace

Vector Convolve1D(const Vector& signal, const Vector& filter) {
  Vector result = Allocate(signal.Type(), Places(signal.Size(), filter.Size(), 1), Fill::kNone);
  ForSimd(result.Size(), 2 * NativeLanes(result.Type()), [&](const Lanes& places) {
    Simd sums;
    // Unrolled, taps that are a register apart share their loads.
    For(Range(filter.Size()).Unroll(16), [&](const Scalar& tap) {
      sums = Fma(filter(tap), signal.SubVector(tap, result.Size())(places), sums);
    });
    result(places) = sums;
  });
  return result;
}

Tensor Convolve2D(const Tensor& signal, const Tensor& filters, int count, int stride) {
  const int64_t height = filters.NumRows() / count;
  const int64_t width = filters.NumColumns();
  const int64_t depth = filters.NumChannels();
  Tensor result = Allocate(signal.Type(), {Places(signal.NumRows(), height, stride),
                                           Places(signal.NumColumns(), width, stride), count});
  For(result, [&](const Scalar& row, const Scalar& column, const Scalar& number) {
    const Tensor filter = filters.SubTensor(number * height, 0, 0, height, width, depth);
    const Tensor patch = signal.SubTensor(
        row * stride, column * stride, number * depth % signal.NumChannels(), height, width, depth);
    Scalar sum;
    For(filter.Slice(slice, slice, 0), [&](const Scalar& i, const Scalar& j) {
      sum += Dot(patch.Slice(i, j, slice), filter.Slice(i, j, slice), Order::kAny);
    });
    result(row, column, number) = sum;
  });
  return result;
}

}  // namespace einloom::examples
