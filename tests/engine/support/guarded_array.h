// Memory for a strided view with an unreadable page at each end, so that a kernel which reads or
// writes past the view's first or last element crashes the test.
#ifndef TESTS_ENGINE_SUPPORT_GUARDED_ARRAY_H_
#define TESTS_ENGINE_SUPPORT_GUARDED_ARRAY_H_

#include <complex>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "engine/core/tensor.h"

namespace einloom::testing {

using Number = std::complex<double>;

// A uniform integer in [low, high].
int64_t Pick(std::mt19937_64& random, int64_t low, int64_t high);

// A tensor with these strides that touches one of the two guard pages. Its elements, and the gaps
// between them, are small integers, so that sums of their products are exact.
Tensor GuardedTensor(DType dtype, Shape shape, Strides strides, std::mt19937_64& random);

// Strides for `shape` in a random order, with gaps and reversals. Those of an input may also be
// zero or overlap.
Strides RandomStrides(const Shape& shape, bool is_input, std::mt19937_64& random);

// The elements in row-major order.
std::vector<Number> ElementsOf(const Tensor& tensor);

// All the memory from the first element to the last, gaps included, as a vector.
Tensor WholeSpanOf(const Tensor& tensor);

// Adds the product of `factors` to `sums` at every index of `extents`: the plain loop.
struct StridedNumbers {
  std::span<const Number> values;
  Strides strides;
  int64_t origin = 0;
};
void AddProducts(const Shape& extents, const std::vector<StridedNumbers>& factors,
                 const Strides& sum_strides, int64_t sum_origin, std::vector<Number>& sums);

}  // namespace einloom::testing

#endif  // TESTS_ENGINE_SUPPORT_GUARDED_ARRAY_H_
