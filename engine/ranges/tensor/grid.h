// The bookkeeping of a grid of blocks, which the operations on abstract tensors share. Several
// tensors are aligned through labels: each axis has one, and `splits` then has a list for each.
#ifndef ENGINE_RANGES_TENSOR_GRID_H_
#define ENGINE_RANGES_TENSOR_GRID_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/ranges/abstract_tensor.h"

namespace einloom::ranges {

using Starts = std::vector<int64_t>;  // Of the blocks of one axis.

// A cap that can be multiplied without overflow.
constexpr int64_t SafeCap(int64_t max_blocks) {
  return std::clamp<int64_t>(max_blocks, 1, int64_t{1} << 40);
}

// How many blocks may be made on the way to a result, to be merged by their values afterwards.
constexpr int64_t ScratchFor(int64_t max_blocks) { return 4 * SafeCap(max_blocks); }

inline bool HasNoElements(const Shape& shape) { return std::ranges::count(shape, 0) > 0; }

Shape CountsOf(const Splits& splits);
double CountBlocks(const Splits& splits);  // A double, since a union of splits can pass 2^63.

inline int64_t BlockAt(const Starts& starts, int64_t position) {
  return std::ranges::upper_bound(starts, position) - starts.begin() - 1;
}

inline int64_t EndOf(const Starts& starts, int64_t block, int64_t size) {
  return block + 1 < std::ssize(starts) ? starts[block + 1] : size;
}

Starts EvenStarts(int64_t size, int64_t count);
void SortStarts(Starts& starts);  // And drops those that repeat.

// Counts with a product of at most `max_blocks`. The largest give way first.
Shape FitCounts(Shape counts, int64_t max_blocks);
// Drops splits at even distances, to such counts.
void Thin(Splits& splits, int64_t max_blocks);

// Neighbouring blocks of one axis, with both ends.
struct BlockRun {
  int64_t first = 0;
  int64_t last = 0;
};

using BlockRuns = std::vector<BlockRun>;

// For each block of `to`, those of `from` that it overlaps.
BlockRuns Overlaps(const Starts& from, const Starts& to, int64_t size);

// The grid that has, along each axis, the join of each of its runs. An axis with no runs stays.
std::vector<Interval> Regrid(const std::vector<Interval>& blocks, Shape counts,
                             const std::vector<BlockRuns>& runs);

// A table has an entry for each block of a grid, in row-major order. This gives it a further axis,
// with `combine(entry, i)` at place i.
template <typename T, typename Combine>
void AddAxis(std::vector<T>& table, int64_t count, const Combine& combine) {
  const int64_t rows = std::ssize(table);
  table.resize(rows * count);
  for (int64_t row = rows; row-- > 0;) {
    const T entry = table[row];
    for (int64_t i = 0; i < count; ++i) table[row * count + i] = combine(entry, i);
  }
}

std::vector<int64_t> OffsetTable(const Shape& counts, const Strides& strides);

// The number of elements in each block of the grid of the labels in `group`.
std::vector<double> VolumeTable(const Splits& splits, const Shape& sizes,
                                std::span<const int> group);

std::vector<int> FirstLabels(size_t count);  // 0, 1, 2 and so on.

// x with only those of its splits that its labels have.
AbstractTensor Coarsen(const AbstractTensor& x, std::span<const int> labels, const Splits& splits);

// Where in x.blocks each block of the grid of `group` lies. x has no split that its labels lack.
std::vector<int64_t> BlockTable(const AbstractTensor& x, std::span<const int> labels,
                                const Splits& splits, std::span<const int> group);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_TENSOR_GRID_H_
