// A set of tensors: a grid of blocks, with one Interval for all the elements of each. What is done
// with it costs time and memory by the number of blocks, and not of elements. Where a function
// takes `max_blocks`, neither its result nor its scratch space is much larger: blocks are merged,
// the most alike first.
#ifndef ENGINE_RANGES_ABSTRACT_TENSOR_H_
#define ENGINE_RANGES_ABSTRACT_TENSOR_H_

#include <cstdint>
#include <span>
#include <vector>

#include "engine/core/tensor.h"
#include "engine/ranges/interval.h"

namespace einloom::ranges {

// For each axis, where its blocks start: 0, and then upward. An axis of size 0 has {0}.
using Splits = std::vector<std::vector<int64_t>>;

struct AbstractTensor {
  DType dtype = DType::kFloat32;
  Shape shape;
  Splits splits;
  std::vector<Interval> blocks;  // Row-major.

  bool operator==(const AbstractTensor&) const = default;
};

AbstractTensor Uniform(DType dtype, const Shape& shape, const Interval& interval);

// A tensor with any strides, in blocks of one element as far as they fit. An axis of stride 0 costs
// nothing. A complex tensor gives Anything, and an empty one an empty Interval.
AbstractTensor Abstract(const Tensor& tensor, int64_t max_blocks);

Interval Hull(const AbstractTensor& x);

// The same set on other splits, or a larger set where they lack some of its own.
AbstractTensor SplitBy(const AbstractTensor& x, const Splits& splits);

// The union of the splits of tensors that have one shape.
Splits CommonSplits(std::span<const AbstractTensor* const> tensors, int64_t max_blocks);

// Without the splits that have equal blocks on their two sides, and within the cap.
AbstractTensor Compact(AbstractTensor x, int64_t max_blocks);

// Of two that have one type and shape.
AbstractTensor Join(const AbstractTensor& a, const AbstractTensor& b, int64_t max_blocks);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_ABSTRACT_TENSOR_H_
