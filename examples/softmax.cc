#include "examples/softmax.h"

namespace einloom::examples {

using namespace value;  // NOLINT(google-build-using-namespace)

Matrix Softmax(const Matrix& logits) {
  Matrix result = Allocate(logits.Type(), logits.GetLayout().shape(), Fill::kNone);
  const int width = 2 * NativeLanes(logits.Type());
  For(logits.NumRows(), [&](const Scalar& row) {
    const Vector x = logits.Row(row);
    const Vector y = result.Row(row);
    const Scalar largest = Max(x);
    Simd sums;
    ForSimd(x.Size(), width, [&](const Lanes& at) {
      const Simd weights = Exp(x(at) - largest);
      y(at) = weights;
      sums += Select(at.Mask(), weights, 0);
    });
    const Scalar scale = 1 / SumLanes(sums);
    For(y, [&](const Scalar& i) { y(i) *= scale; });
  });
  return result;
}

}  // namespace einloom::examples
