// Reshapes and joins. Views and gathers have files of their own, in tensor/.
#include "engine/ranges/moves.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/call_scope.h"
#include "engine/ranges/tensor/grid.h"
#include "engine/ranges/tensor/merge.h"

namespace einloom::ranges {
namespace {

// Each axis of `shape` lies within one of x, but for those of size 1.
AbstractTensor CutAxes(AbstractTensor x, const Shape& shape, int64_t max_blocks) {
  if (shape == x.shape) return Compact(std::move(x), max_blocks);
  const Strides from = RowMajorStrides(x.shape);
  const Strides to = RowMajorStrides(shape);
  ops::AxisMap axes(shape.size());
  int source = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    while (x.shape[source] == 1 || from[source] > to[axis]) ++source;
    axes[axis] = {source, to[axis] / from[source]};
  }
  return View(x, shape, axes, Shape(x.shape.size()), max_blocks);
}

// `from`, with its axes cut wherever an axis of `to` ends evenly within one.
Shape Refine(const Shape& from, const Shape& to) {
  const Strides strides = RowMajorStrides(from);
  const Strides cuts = RowMajorStrides(to);
  Shape fine;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    int64_t whole = from[axis] * strides[axis];
    for (const int64_t cut : cuts) {
      if (cut >= whole || cut <= strides[axis] || whole % cut != 0 || cut % strides[axis] != 0)
        continue;
      fine.push_back(whole / cut);
      whole = cut;
    }
    fine.push_back(whole / strides[axis]);
  }
  return fine;
}

// Neighbouring axes that become one.
struct Group {
  size_t first = 0;
  size_t end = 0;
};

// As many as there can be, so that each also holds whole axes of `to`.
std::vector<Group> GroupsOf(const Shape& from, const Shape& to) {
  const Strides strides = RowMajorStrides(from);
  const Strides cuts = RowMajorStrides(to);
  std::vector<Group> groups;
  size_t first = 0;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (std::ranges::count(cuts, strides[axis]) == 0) continue;
    groups.push_back({first, axis + 1});
    first = axis + 1;
  }
  return groups;
}

// The last axis that is split, or else the first. Its blocks recur at each place of those before.
size_t LastSplitAxis(const AbstractTensor& x, const Group& group) {
  size_t axis = group.end - 1;
  while (axis > group.first && x.splits[axis].size() == 1) --axis;
  return axis;
}

// NOLINTNEXTLINE(misc-no-recursion): x has fewer blocks each time.
AbstractTensor JoinAxes(const AbstractTensor& x, const std::vector<Group>& groups,
                        int64_t max_blocks) {
  double growth = 1;
  double worst_growth = 1;
  size_t worst_axis = 0;
  for (const Group& group : groups) {
    const size_t last = LastSplitAxis(x, group);
    double own = 1;
    for (size_t axis = group.first; axis < last; ++axis)
      own *= static_cast<double>(x.shape[axis]) / static_cast<double>(x.splits[axis].size());
    growth *= own;
    if (own > worst_growth) std::tie(worst_growth, worst_axis) = std::pair(own, last);
  }
  if (worst_growth > 1 &&
      growth * static_cast<double>(x.blocks.size()) > static_cast<double>(max_blocks) + 0.5) {
    std::vector<Worth> worths(x.shape.size(), Worth::kFixed);
    worths[worst_axis] = Worth::kUsual;
    return JoinAxes(Halve(x, worths), groups, max_blocks);
  }

  // With a block for each place of the outer axes, joining them moves no block.
  Splits fine = x.splits;
  AbstractTensor result = {x.dtype};
  for (const Group& group : groups) {
    const size_t last = LastSplitAxis(x, group);
    Starts starts = {0};
    int64_t size = 1;
    for (size_t axis = group.first; axis < group.end; ++axis) {
      if (axis < last) fine[axis] = EvenStarts(x.shape[axis], x.shape[axis]);
      AddAxis(starts, std::ssize(fine[axis]),
              [&](int64_t start, int64_t i) { return start * x.shape[axis] + fine[axis][i]; });
      size *= x.shape[axis];
    }
    result.shape.push_back(size);
    result.splits.push_back(std::move(starts));
  }
  result.blocks = SplitBy(x, fine).blocks;
  return result;
}

}  // namespace

// Flattening everything would repeat the splits of the last axes for each place of the others. So
// axes are cut first where they can be, and only those that must be are joined, and stretched
// again.
AbstractTensor Reshape(const AbstractTensor& x, const Shape& shape, int64_t max_blocks) {
  if (HasNoElements(shape)) return Uniform(x.dtype, shape, {});
  if (x.blocks.size() == 1) return Uniform(x.dtype, shape, x.blocks[0]);
  const int64_t scratch = ScratchFor(max_blocks);
  const AbstractTensor fine = CutAxes(x, Refine(x.shape, shape), scratch);
  return CutAxes(JoinAxes(fine, GroupsOf(fine.shape, shape), scratch), shape, max_blocks);
}

AbstractTensor Assemble(const Shape& shape, std::span<const AbstractTensor* const> parts,
                        const std::vector<Shape>& origins, int64_t max_blocks) {
  AbstractTensor result = Uniform(parts[0]->dtype, shape, {});
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Starts& starts = result.splits[axis];
    for (size_t i = 0; i < parts.size(); ++i) {
      if (HasNoElements(parts[i]->shape)) continue;
      // Parts that are laid along another axis mostly have the same splits on this one.
      if (origins[i][axis] == 0 && parts[i]->splits[axis] == starts) continue;
      for (const int64_t start : parts[i]->splits[axis]) starts.push_back(origins[i][axis] + start);
      if (i == 0) SortStarts(starts);
    }
    SortStarts(starts);
  }
  // Padding an image makes nine blocks of each, and the borders should go before any channel does.
  constexpr int64_t kPaddedBlocks = int64_t{9} << 12;
  const int64_t scratch = ScratchFor(max_blocks);
  Thin(result.splits, std::max(scratch, std::min(9 * SafeCap(max_blocks), kPaddedBlocks)));
  const Strides strides = RowMajorStrides(CountsOf(result.splits));
  result.blocks.resize(static_cast<size_t>(CountBlocks(result.splits)));

  for (size_t i = 0; i < parts.size(); ++i) {
    const AbstractTensor& part = *parts[i];
    if (HasNoElements(part.shape)) continue;
    Splits own(shape.size(), {0});
    int64_t corner = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Starts& starts = result.splits[axis];
      const int64_t origin = origins[i][axis];
      const int64_t first = BlockAt(starts, origin);
      const int64_t last = BlockAt(starts, origin + part.shape[axis] - 1);
      for (int64_t block = first + 1; block <= last; ++block)
        own[axis].push_back(starts[block] - origin);
      corner += first * strides[axis];
    }
    const std::vector<int64_t> offsets = OffsetTable(CountsOf(own), strides);
    const AbstractTensor aligned = SplitBy(part, own);
    for (size_t block = 0; block < offsets.size(); ++block) {
      Poll(1);
      Interval& target = result.blocks[corner + offsets[block]];
      target = Join(target, aligned.blocks[block]);
    }
  }
  return Compact(std::move(result), max_blocks);
}

}  // namespace einloom::ranges
