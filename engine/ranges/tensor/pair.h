// One step of a contraction: an abstract tensor, alone or times another factor. The labels are
// sorted into those of a batch of matrix products, whose entries are the aligned blocks.
#ifndef ENGINE_RANGES_TENSOR_PAIR_H_
#define ENGINE_RANGES_TENSOR_PAIR_H_

#include <cstdint>
#include <span>

#include "engine/ranges/products.h"

namespace einloom::ranges {

struct Pair {
  DType dtype = DType::kFloat32;  // Of the arithmetic, and of the result.
  const Shape& extents;           // By label.
  const AbstractTensor& left;
  std::span<const Label> left_labels;
  Factor right;  // It may be neither.
  std::span<const Label> right_labels;
  std::span<const Label> output;
};

AbstractTensor ContractPair(const Pair& pair, int64_t max_blocks);

// A constant as a factor of blocks, where its own elements can't be used. It isn't held to the cap.
AbstractTensor AbstractWeights(const Tensor& constant, int64_t max_blocks);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_TENSOR_PAIR_H_
