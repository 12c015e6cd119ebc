// Scalars and Values of every sort, for the GDB printer to show. The test finds the two lines on
// which to stop by their comments.
#include <complex>
#include <cstdint>
#include <vector>

#include "einloom/value.h"

using namespace einloom::value;  // NOLINT(google-build-using-namespace)

namespace {

Scalar Total(const Vector& x) {
  Scalar sum;
  For(x, [&](const Scalar& i) {
    const Element element = x(i);
    sum += element;  // In the loop.
  });
  return sum;
}

}  // namespace

int main() {
  const Vector numbers{1.5F, 0.1F, -4.0F};
  const Scalar total = Compute(Total, {numbers})[0];
  Emit(Total, ParametersLike({numbers.Named("x")}));

  std::vector<Scalar> scalars;
  std::vector<Value> arrays;
  for (const DType dtype : einloom::kAllDTypes) {
    const bool whole = KindOf(dtype) <= einloom::DTypeKind::kInteger;
    scalars.push_back(Cast(whole ? Scalar(-3) : Scalar(std::complex(-2.5, 0.5)), dtype));
    arrays.push_back(Value(scalars.back()).Reshape({1}));
  }
  const Scalar untyped;
  const Simd lanes = LaneNumbers(4) * 2;
  const Simd splat = Splat(0.5, 2);
  const Matrix matrix = Value({1, 2, 3, 4, 5, 6}, MemoryLayout{2, 3}).Named("m");
  const Matrix transposed = matrix.Transpose();
  const Vector column = matrix.Column(1);
  const Vector backwards = Value({1.0, 2.0, 3.0}, MemoryLayout::Strided({3}, {-1}));
  const Vector pairs = Vector{std::complex(1.0F, 2.0F), std::complex(3.0F, -4.0F)}.SubVector(1, 1);
  const Tensor large = Allocate(DType::kInt8, {100, 100, 100});
  const Value empty = Allocate(DType::kInt8, {1'000'000'000, 0});
  const Value nothing;
  return total.Get<float>() < 0 ? 0 : 1;  // At the end.
}
