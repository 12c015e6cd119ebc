#include "engine/ranges/search/strided.h"

#include <algorithm>
#include <cmath>

#include "engine/ranges/search/elements.h"

namespace einloom::ranges {

Tensor Zeros(const Shape& shape, MemoryBudget* budget) {
  Tensor zeros = AllocateTensor(DType::kFloat64, shape, budget);
  std::ranges::fill(Doubles(zeros), 0.0);
  return zeros;
}

void Accumulate(const Tensor& from, const Tensor& to, double scale) {
  auto* sums = static_cast<double*>(to.data);
  VisitDType(from.dtype, [&]<typename T>(T) {
    const auto* terms = static_cast<const T*>(from.data);
    ForEachOffset(from.shape, from.strides, to.strides,
                  [=](int64_t a, int64_t b) { sums[b] += scale * ValueOf(terms[a]); });
  });
}

Tensor Widened(const Tensor& tensor, MemoryBudget* budget) {
  if (tensor.dtype == DType::kFloat64 && IsRowMajor(tensor)) return tensor;
  Tensor wide = Zeros(tensor.shape, budget);
  Accumulate(tensor, wide);
  return wide;
}

double GreatestFinite(std::span<const double> numbers) {
  double most = 0;
  for (const double number : numbers) {
    if (std::abs(number) > most && std::isfinite(number)) most = std::abs(number);
  }
  return most;
}

}  // namespace einloom::ranges
