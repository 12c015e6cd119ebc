#include "engine/steps/direct_tile.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

namespace einloom {
namespace {

using Offsets = std::vector<PerSide<int64_t>>;

// Repeats `offsets` along an axis, `count` times and `step` of its elements apart.
void Repeat(Offsets& offsets, const Axis& axis, int64_t count, int64_t step) {
  const size_t inner = offsets.size();
  for (size_t from = 0; from < inner * (count - 1); ++from) {
    PerSide<int64_t> at = offsets[from];
    for (const Side side : kSides) at[side] += axis.stride[side] * step;
    offsets.push_back(at);
  }
}

// Tries each number of vectors along each kept axis.
class TileSearch {
 public:
  TileSearch(const DirectTile& tile, Isa isa)
      : tile_(tile),
        parts_(IsComplex(tile.dtype) ? 2 : 1),
        registers_(isa == Isa::kAvx512 ? 32 : 16),
        counts_(tile.kept.size(), 1) {
    for (const Axis& axis : tile.summed) depth_ *= static_cast<double>(axis.extent);
    for (const Side side : {kSideA, kSideB}) {
      std::vector<int64_t> offsets;
      for (const PerSide<int64_t>& lane : tile.lanes) offsets.push_back(lane[side]);
      const bool plain =
          std::ranges::all_of(tile.lanes, [&](const auto& lane) { return lane[side] == 0; }) ||
          std::ranges::all_of(tile.lanes,
                              [&](const auto& lane) { return lane[side] == lane[kSideC]; });
      const size_t windows =
          WindowsOver(offsets, VectorBytes(isa) / ElementSize(RealPartOf(tile.dtype))).size();
      load_cycles_[side] = plain ? 0.5 : 1.5 * static_cast<double>(windows);
    }
    Try(0, 1);
  }

  const std::vector<int64_t>& counts() const { return best_; }
  double cycles() const { return cycles_; }

 private:
  void Try(size_t first_axis, int64_t vectors) {
    Score(static_cast<double>(vectors));
    for (size_t i = first_axis; i < counts_.size(); ++i) {
      const Axis& axis = tile_.kept[i];
      for (counts_[i] = 2; counts_[i] * axis.block <= axis.extent &&
                           vectors * counts_[i] * parts_ <= registers_ * 3 / 4;
           ++counts_[i]) {
        Try(i + 1, vectors * counts_[i]);
      }
      counts_[i] = 1;
    }
  }

  void Score(double vectors) {
    PerSide<double> loads = {static_cast<double>(parts_), 1};
    double tiles = 1;
    for (size_t i = 0; i < counts_.size(); ++i) {
      const Axis& axis = tile_.kept[i];
      tiles *= static_cast<double>(CeilDiv(axis.extent, axis.block * counts_[i]));
      for (const Side side : {kSideA, kSideB})
        loads[side] *= axis.stride[side] != 0 ? static_cast<double>(counts_[i]) : 1;
    }
    const double sums = vectors * static_cast<double>(parts_);
    const double loading =
        loads[kSideA] * load_cycles_[kSideA] + loads[kSideB] * load_cycles_[kSideB];
    // Short sums of neighbouring tiles overlap, but a long one is bound by its latency.
    const double step = std::max({sums / 2, loading, depth_ > 8 ? 4.0 : 0.0}) + 0.1 * loading;
    const double cycles = tiles * (depth_ * step + sums + 4);
    // A larger tile takes longer to compile and touches more streams, so it must gain something.
    if (cycles * (1 + 0.01 * sums) >= score_) return;
    score_ = cycles * (1 + 0.01 * sums);
    cycles_ = cycles;
    best_ = counts_;
  }

  const DirectTile& tile_;
  int64_t parts_;
  int64_t registers_;
  double depth_ = 1;
  PerSide<double> load_cycles_ = {};
  std::vector<int64_t> counts_;
  std::vector<int64_t> best_;
  double score_ = std::numeric_limits<double>::infinity();
  double cycles_ = 0;
};

}  // namespace

DirectTile ChooseDirectTile(const Axes& axes, DType dtype, Isa isa) {
  const int64_t parts = IsComplex(dtype) ? 2 : 1;
  DirectTile tile{.dtype = dtype, .lanes = {{}}, .vectors = {{}}};
  for (Axis axis : axes) {
    for (int64_t& stride : axis.stride) stride *= parts;
    axis.block = 1;
    (axis.summed() ? tile.summed : tile.kept).push_back(axis);
  }
  std::ranges::stable_sort(tile.kept, {},
                           [](const Axis& axis) { return std::abs(axis.stride[kSideC]); });
  for (Axis& axis : tile.kept) {
    if (axis.stride[kSideC] != std::ssize(tile.lanes) * parts) break;
    axis.block =
        std::min(axis.extent, VectorBytes(isa) / ElementSize(dtype) / std::ssize(tile.lanes));
    Repeat(tile.lanes, axis, axis.block, 1);
  }
  const TileSearch search(tile, isa);
  tile.cycles = search.cycles();
  for (size_t i = 0; i < tile.kept.size(); ++i) {
    Repeat(tile.vectors, tile.kept[i], search.counts()[i], tile.kept[i].block);
    tile.kept[i].block *= search.counts()[i];
  }
  return tile;
}

std::vector<int64_t> WindowsOver(std::vector<int64_t> offsets, int64_t width) {
  std::ranges::sort(offsets);
  std::vector<int64_t> starts;
  for (const int64_t offset : offsets) {
    if (starts.empty() || offset >= starts.back() + width) starts.push_back(offset);
  }
  return starts;
}

}  // namespace einloom
