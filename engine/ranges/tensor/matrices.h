// Products of matrices of finite intervals: the quick part of a contraction. A product is known by
// four sums, of the positive and of the negative ends of its terms, from which come both its bounds
// and the room for rounding.
#ifndef ENGINE_RANGES_TENSOR_MATRICES_H_
#define ENGINE_RANGES_TENSOR_MATRICES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/ranges/abstract_tensor.h"

namespace einloom::ranges {

// Where the entries of a batch of matrices lie: at the sum of an offset from each list.
struct MatrixOffsets {
  std::vector<int64_t> batch;
  std::vector<int64_t> outer;  // The rows of the left one, or the columns of the right.
  std::vector<int64_t> inner;
};

struct MatrixProduct {
  DType dtype = DType::kFloat32;  // Of its arithmetic.
  MatrixOffsets left;
  MatrixOffsets right;
  std::vector<double> widths;  // The number of terms that each inner index stands for.
};

// All three give the blocks by batch, row and column.

// Term by term, through Apply and Sum. `right` is null for a lone factor.
std::vector<Interval> MultiplyExactly(const MatrixProduct& product, const Interval* left,
                                      const Interval* right);

// Of the finite values of the blocks alone.
std::vector<Interval> MultiplyNumbers(const MatrixProduct& product, const Interval* left,
                                      const Interval* right);

// The same with a constant, which large products take to the einsum engine. Gives nothing if one of
// its elements is not finite.
std::optional<std::vector<Interval>> MultiplyByWeights(const MatrixProduct& product,
                                                       const Interval* left, const Tensor& right);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_TENSOR_MATRICES_H_
