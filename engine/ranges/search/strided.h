// Arithmetic on strided tensors in float64. With strides of 0 and windows that overlap, one sum
// serves as a copy, as a reduction, and as the transpose of any view.
#ifndef ENGINE_RANGES_SEARCH_STRIDED_H_
#define ENGINE_RANGES_SEARCH_STRIDED_H_

#include <cstdint>
#include <span>

#include "base/call_scope.h"
#include "engine/core/memory_budget.h"
#include "engine/core/tensor.h"

namespace einloom::ranges {

// Calls `visit` with each element's offsets in two layouts of `shape`, in row-major order.
template <typename Visitor>
void ForEachOffset(const Shape& shape, const Strides& first, const Strides& second,
                   const Visitor& visit) {
  constexpr int64_t kBetweenPolls = 1 << 20;
  if (ElementCount(shape) == 0) return;
  int64_t inner = std::ssize(shape) - 1;
  while (inner >= 0 && shape[inner] == 1) --inner;
  if (inner < 0) return visit(int64_t{0}, int64_t{0});
  const int64_t length = shape[inner];
  const int64_t step_a = first[inner];
  const int64_t step_b = second[inner];
  Shape index(inner);
  for (int64_t a = 0, b = 0, unpolled = 0;;) {
    for (int64_t i = 0; i < length; ++i) visit(a + i * step_a, b + i * step_b);
    if ((unpolled += length) > kBetweenPolls) {
      CurrentContext().ThrowIfStopped();
      unpolled = 0;
    }
    int64_t axis = inner - 1;
    for (; axis >= 0 && ++index[axis] == shape[axis]; --axis) {
      index[axis] = 0;
      a -= (shape[axis] - 1) * first[axis];
      b -= (shape[axis] - 1) * second[axis];
    }
    if (axis < 0) return;
    a += first[axis];
    b += second[axis];
  }
}

// The elements of a row-major tensor of float64.
inline std::span<double> Doubles(const Tensor& tensor) {
  return {static_cast<double*>(tensor.data), static_cast<size_t>(ElementCount(tensor.shape))};
}

Tensor Zeros(const Shape& shape, MemoryBudget* budget);

// to += scale * from. They have one shape, and `to` is of float64.
void Accumulate(const Tensor& from, const Tensor& to, double scale = 1);

// Row-major and of float64. It is `tensor` itself if that is so already.
Tensor Widened(const Tensor& tensor, MemoryBudget* budget);

// The greatest magnitude among the finite ones.
double GreatestFinite(std::span<const double> numbers);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SEARCH_STRIDED_H_
