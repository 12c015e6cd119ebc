#include "engine/ranges/query/blocks.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/refuse.h"
#include "engine/model/infer_sizes.h"

namespace einloom::ranges {
namespace {

void CheckAxis(size_t axis, int64_t size, const std::vector<int64_t>& starts) {
  if (size < 0) Refuse("axis {} has the negative size {}", axis, size);
  if (starts.empty()) Refuse("axis {} has no splits; give [0] for one block", axis);
  if (starts[0] != 0) {
    Refuse("the splits of axis {} begin with {}; they are the starts of blocks, so begin with 0",
           axis, starts[0]);
  }
  for (size_t i = 1; i < starts.size(); ++i) {
    if (starts[i] <= starts[i - 1]) {
      Refuse("the splits of axis {} must rise, but {} follows {}", axis, starts[i], starts[i - 1]);
    }
    if (starts[i] >= size) {
      Refuse("the split {} of axis {} is past its end, since its size is {}", starts[i], axis,
             size);
    }
  }
}

// The number of blocks along each axis.
Shape CheckGrid(const BlockTensor& given) {
  const size_t rank = given.shape.size();
  if (rank > model::kMaxInferredRank) {
    Refuse("it has {} axes, and the most is {}", rank, model::kMaxInferredRank);
  }
  if (given.splits.size() != rank) {
    Refuse("its shape has rank {}, but it has splits for rank {}", rank, given.splits.size());
  }
  Shape grid;
  for (size_t axis = 0; axis < rank; ++axis) {
    CheckAxis(axis, given.shape[axis], given.splits[axis]);
    grid.push_back(std::ssize(given.splits[axis]));
  }
  ByteSize(given.dtype, given.shape);
  if (ElementCount(grid) != std::ssize(given.blocks)) {
    Refuse("its splits make {} blocks ({}), but it has ranges for {}", ElementCount(grid),
           FormatShape(grid), given.blocks.size());
  }
  return grid;
}

Interval IntegersOf(const ValueRange& range, DType dtype) {
  const Format& format = FormatOf(dtype);
  if (range.may_be_nan) Refuse("{} has no NaN", DTypeName(dtype));
  const Interval whole{std::max(std::floor(range.lo), format.least),
                       std::min(std::ceil(range.hi), format.most)};
  if (!whole.HasNumbers()) {
    Refuse("{} has no value from {} to {}", DTypeName(dtype), range.lo, range.hi);
  }
  return whole;
}

Interval FloatsOf(const ValueRange& range, DType dtype) {
  const double most = FormatOf(dtype).most;
  const double lo = RoundDown(range.lo, dtype);
  const double hi = RoundUp(range.hi, dtype);
  Interval values{.below = lo == -kInfinity, .above = hi == kInfinity};
  if (lo != kInfinity && hi != -kInfinity) {
    values.lo = std::max(lo, -most);
    values.hi = std::min(hi, most);
  }
  values.nan = range.may_be_nan;
  values.causes = range.may_be_nan ? kNanGiven : 0;
  return values;
}

Interval IntervalOf(const ValueRange& range, DType dtype, bool has_elements) {
  if (std::isnan(range.lo) || std::isnan(range.hi)) {
    Refuse("an end is NaN; give numbers, and set may_be_nan");
  }
  // This is how an answer says that there is no number, so that it can be asked about in turn.
  const bool none = range.lo == kInfinity && range.hi == -kInfinity;
  if (none && !has_elements) return {};
  if (range.lo > range.hi && !(none && range.may_be_nan)) {
    Refuse("lo is {}, which is more than hi, {}", range.lo, range.hi);
  }
  return KindOf(dtype) == DTypeKind::kFloat ? FloatsOf(range, dtype) : IntegersOf(range, dtype);
}

Shape PlaceOf(int64_t block, const Shape& grid) {
  Shape place(grid.size());
  for (size_t axis = grid.size(); axis-- > 0; block /= grid[axis]) place[axis] = block % grid[axis];
  return place;
}

}  // namespace

AbstractTensor ReadBlocks(const BlockTensor& given) {
  AbstractTensor tensor{given.dtype, given.shape, given.splits};
  Shape grid;
  try {
    if (IsComplex(given.dtype)) Refuse("complex numbers have no ranges");
    grid = CheckGrid(given);
    const bool has_elements = ElementCount(given.shape) > 0;
    for (const ValueRange& range : given.blocks) {
      tensor.blocks.push_back(IntervalOf(range, given.dtype, has_elements));
    }
  } catch (const Error& error) {
    std::string place = fmt::format("the input {:?}", given.name);
    if (!grid.empty()) {
      place +=
          fmt::format(", block [{}]", fmt::join(PlaceOf(std::ssize(tensor.blocks), grid), ", "));
    }
    throw Error(error.code(), place + ": " + error.what());
  }
  return tensor;
}

BlockTensor WriteBlocks(const std::string& name, const AbstractTensor& tensor) {
  BlockTensor written{name, tensor.dtype, tensor.shape, tensor.splits};
  for (const Interval& block : tensor.blocks) {
    ValueRange& range = written.blocks.emplace_back(ValueRange{kInfinity, -kInfinity, block.nan});
    if (!block.HasNumbers() && !block.below && !block.above) continue;
    // With no finite values, a lone infinity is both ends.
    range.lo = block.below || block.HasNumbers() ? block.Least() : kInfinity;
    range.hi = block.above || block.HasNumbers() ? block.Greatest() : -kInfinity;
  }
  return written;
}

}  // namespace einloom::ranges
