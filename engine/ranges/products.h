// Reductions and contractions of abstract tensors. The bounds hold for any order of the operations,
// with or without fused multiply-adds.
#ifndef ENGINE_RANGES_PRODUCTS_H_
#define ENGINE_RANGES_PRODUCTS_H_

#include <span>

#include "engine/ops/primitive.h"
#include "engine/ranges/abstract_tensor.h"

namespace einloom::ranges {

// Over the axes whose size is 1 in `shape`.
AbstractTensor Reduce(ops::Reduction reduction, const AbstractTensor& x, const Shape& shape);

// One of the two is set.
struct Factor {
  const AbstractTensor* blocks = nullptr;
  const Tensor* constant = nullptr;  // Every element of it counts, whatever the cap.
};

// Of any number of factors. Large products with a constant run on the einsum engine's kernels, for
// which an ops::Evaluator must be serving this thread.
AbstractTensor Contract(const Expression& expression, std::span<const Factor> factors,
                        int64_t max_blocks);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_PRODUCTS_H_
