// Gathers. Indices are first turned into numbers of the source's blocks, so that a long list of
// them, as for a reflected border, shrinks to a few blocks.
#include <algorithm>
#include <utility>

#include "engine/ranges/moves.h"
#include "engine/ranges/tensor/elements.h"
#include "engine/ranges/tensor/grid.h"
#include "engine/ranges/tensor/merge.h"

namespace einloom::ranges {
namespace {

// The indices in [-size, size). There are none if first > last.
BlockRun ValidIndices(const Interval& index, int64_t size) {
  const auto limit = static_cast<double>(size);
  if (!index.HasNumbers() || index.lo > limit || index.hi < -limit) return {0, -1};
  const auto whole = [&](double x) {
    return std::abs(x) >= limit ? (x < 0 ? -size : size) : static_cast<int64_t>(x);
  };
  return {whole(index.lo), std::min(whole(index.hi), size - 1)};
}

// A negative index gives a block that is counted from the end, which keeps a range in one piece.
AbstractTensor NumberBlocks(AbstractTensor index, const Starts& starts, int64_t size) {
  const auto number = [&](int64_t i) {
    return static_cast<double>(i < 0 ? BlockAt(starts, i + size) - std::ssize(starts)
                                     : BlockAt(starts, i));
  };
  for (Interval& block : index.blocks) {
    const auto [first, last] = ValidIndices(block, size);
    block = first > last ? Interval() : Interval{number(first), number(last)};
  }
  return Compact(std::move(index), INT64_MAX);
}

// The blocks that one index chooses, for each block of the result.
struct Choice {
  std::vector<Interval> numbers;
  int64_t count = 0;  // Of the source's blocks along its axis.
  int64_t stride = 0;

  int64_t Width(size_t block) const {
    const Interval& own = numbers[block];
    return own.HasNumbers() ? std::min(static_cast<int64_t>(own.hi - own.lo) + 1, count) : 0;
  }
};

// NOLINTNEXTLINE(misc-no-recursion): once for each index.
Interval JoinChosen(const Interval* source, std::span<const Choice> choices, size_t block) {
  if (choices.empty()) return *source;
  const Choice& choice = choices[0];
  Interval result;
  for (int64_t i = choice.Width(block); i-- > 0;) {
    const int64_t number = static_cast<int64_t>(choice.numbers[block].lo) + i;
    const int64_t offset = (number < 0 ? number + choice.count : number) * choice.stride;
    result = Join(result, JoinChosen(source + offset, choices.subspan(1), block));
  }
  return result;
}

// The positions at which the ranges that `index` may choose begin and end, in order.
Starts EndsOfChoices(const AbstractTensor& index, int64_t size) {
  Starts ends;
  for (const Interval& block : index.blocks) {
    const auto [first, last] = ValidIndices(block, size);
    if (first > last) continue;
    if (first < 0) ends.insert(ends.end(), {first + size, std::min<int64_t>(last + 1, 0) + size});
    if (last >= 0) ends.insert(ends.end(), {std::max<int64_t>(first, 0), last + 1});
  }
  SortStarts(ends);
  return ends;
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): the source has half the blocks each time.
AbstractTensor Gather(const AbstractTensor& source, std::span<const AbstractTensor* const> indices,
                      int64_t max_blocks) {
  constexpr double kMostJoinsEach = 16;
  const size_t lead = indices.size();
  const Shape shape(source.shape.begin() + std::ssize(indices), source.shape.end());
  if (HasNoElements(source.shape)) return Uniform(source.dtype, shape, {});
  const std::vector<int> labels = FirstLabels(source.shape.size());
  const auto result_labels = std::span(labels).subspan(lead);

  std::vector<AbstractTensor> numbered(lead);
  std::vector<Labelled> all = {{&source, labels}};
  for (size_t i = 0; i < lead; ++i) {
    numbered[i] = NumberBlocks(*indices[i], source.splits[i], source.shape[i]);
    all.push_back({&numbered[i], result_labels});
  }
  std::vector<Worth> worths(lead, Worth::kFixed);
  worths.resize(labels.size(), Worth::kUsual);
  const Splits splits = ChooseSplits(all, worths, ScratchFor(max_blocks));
  AbstractTensor result = {source.dtype, shape,
                           Splits(splits.begin() + std::ssize(indices), splits.end())};
  const AbstractTensor coarse = Coarsen(source, labels, splits);
  const std::vector<int64_t> offsets = BlockTable(coarse, labels, splits, result_labels);
  const Strides strides = RowMajorStrides(CountsOf(coarse.splits));
  std::vector<Choice> choices(lead);
  for (size_t i = 0; i < lead; ++i)
    choices[i] = {SplitBy(numbered[i], result.splits).blocks, std::ssize(splits[i]), strides[i]};

  double joins = 0;
  for (size_t block = 0; block < offsets.size(); ++block) {
    double volume = 1;
    for (const Choice& choice : choices) volume *= static_cast<double>(choice.Width(block));
    joins += volume;
  }
  if (joins > kMostJoinsEach * static_cast<double>(ScratchFor(max_blocks))) {
    for (Worth& worth : worths) worth = worth == Worth::kFixed ? Worth::kUsual : Worth::kFixed;
    return Gather(Halve(source, worths), indices, max_blocks);
  }
  result.blocks.resize(offsets.size());
  for (size_t block = 0; block < offsets.size(); ++block)
    result.blocks[block] = JoinChosen(&coarse.blocks[offsets[block]], choices, block);
  return Compact(std::move(result), max_blocks);
}

AbstractTensor Gather(const Tensor& source, std::span<const AbstractTensor* const> indices,
                      int64_t max_blocks) {
  const Shape shape(source.shape.begin() + std::ssize(indices), source.shape.end());
  if (HasNoElements(source.shape)) return Uniform(source.dtype, shape, {});
  // Only the part that the indices reach is read, cut where their ranges end.
  Tensor part = source;
  Shape origin(indices.size());
  Splits splits;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    Starts starts = EndsOfChoices(*indices[axis], source.shape[axis]);
    if (starts.empty()) return Uniform(source.dtype, shape, {});
    origin[axis] = starts.front();
    for (int64_t& start : starts) start -= origin[axis];
    part.shape[axis] = starts.back();
    part.data = static_cast<std::byte*>(part.data) +
                origin[axis] * source.strides[axis] * ElementSize(source.dtype);
    starts.resize(source.strides[axis] == 0 ? 1 : starts.size() - 1);
    splits.push_back(std::move(starts));
  }
  const int64_t scratch = ScratchFor(max_blocks);
  const Shape distinct = DistinctShape(source);
  for (size_t axis = indices.size(); axis < distinct.size(); ++axis)
    splits.push_back(EvenStarts(distinct[axis], std::min(distinct[axis], scratch)));
  Thin(splits, scratch);
  // The outermost blocks are stretched over what no index reaches.
  AbstractTensor table = Summarise(part, std::move(splits));
  table.shape = source.shape;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    for (int64_t& start : std::span(table.splits[axis]).subspan(1)) start += origin[axis];
  }
  return Gather(Compact(std::move(table), scratch), indices, max_blocks);
}

}  // namespace einloom::ranges
