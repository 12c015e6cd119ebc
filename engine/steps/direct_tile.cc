#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "engine/steps/rates.h"
#include "engine/steps/tile_plan.h"

namespace einloom {
namespace {

constexpr double kLeastUnitCycles = 2000;     // So that finding a unit's place costs little.
constexpr int64_t kMostWrittenProducts = 96;  // It bounds the code, and LLVM's time.
// A larger tile takes longer to compile and touches more streams, so each sum must gain this much.
constexpr double kHandicapOfSum = 0.01;

using Dimension = TilePlan::Dimension;

// Tries each number of vectors along each dimension.
class TileSearch {
 public:
  TileSearch(const TilePlan& plan, Isa isa)
      : nest_(plan.nest),
        parts_(IsComplex(nest_.arrays[0].dtype) ? 2 : 1),
        // The other registers hold A and B.
        most_sums_(VectorRegisters(isa) * 3 / 4),
        depth_(static_cast<double>(nest_.CountOf(Role::kDepth))),
        tried_(plan.dimensions) {
    for (const Side side : {kSideA, kSideB}) {
      const std::vector<int64_t> offsets = LaneOffsets(plan, side);
      const bool plain =
          std::ranges::all_of(offsets, std::logical_not()) || offsets == LaneOffsets(plan, kSideC);
      const size_t windows =
          WindowsOver(offsets, VectorBytes(isa) / ElementSize(nest_.arrays[0].dtype)).size();
      loads_of_vector_[side] = plain ? 1 : kLoadsOfWindow * static_cast<double>(windows);
    }
    Try(0, parts_);
  }

  std::vector<Dimension> best;
  double cycles = 0;

 private:
  void Try(size_t first, int64_t sums) {
    Score(static_cast<double>(sums));
    for (size_t i = first; i < tried_.size(); ++i) {
      int64_t& vectors = tried_[i].vectors;
      for (vectors = 2;
           vectors * tried_[i].lanes <= tried_[i].extent && sums * vectors <= most_sums_; ++vectors)
        Try(i + 1, sums * vectors);
      vectors = 1;
    }
  }

  void Score(double sums) {
    std::array loads = {loads_of_vector_[kSideA] * static_cast<double>(parts_),
                        loads_of_vector_[kSideB]};
    double tiles = 1;
    for (const Dimension& dimension : tried_) {
      tiles *= static_cast<double>(dimension.tiles());
      for (const Side side : {kSideA, kSideB}) {
        if (nest_.axes[dimension.axes[0]].strides[side] != 0)
          loads[side] *= static_cast<double>(dimension.vectors);
      }
    }
    const double all = loads[kSideA] + loads[kSideB];
    const double term = TermCycles(sums, all, depth_ > kShortSum) + kUnhiddenLoad * all;
    const double total = tiles * (depth_ * term + sums + kTileCycles);
    if (total * (1 + kHandicapOfSum * sums) >= score_) return;
    score_ = total * (1 + kHandicapOfSum * sums);
    cycles = total;
    best = tried_;
  }

  const Nest& nest_;
  int64_t parts_;
  int64_t most_sums_;
  double depth_;
  std::array<double, 2> loads_of_vector_ = {};
  std::vector<Dimension> tried_;
  double score_ = std::numeric_limits<double>::infinity();
};

// Tiles that follow each other are neighbours in the largest tensor. The plan's dimensions are the
// first of `axes`.
void PlanLoopsOverTiles(TilePlan& plan, const Axes& axes) {
  double tiles = 1;
  for (const Dimension& dimension : plan.dimensions)
    tiles *= static_cast<double>(dimension.tiles());
  auto wanted = static_cast<int64_t>(kLeastUnitCycles * tiles / plan.cycles);
  for (const size_t i : OrderOfLoops(axes)) {
    const int64_t count = i < plan.dimensions.size() ? plan.dimensions[i].tiles() : Size(1);
    const int64_t outside = count > 8 * wanted ? CeilDiv(count, std::max<int64_t>(wanted, 1)) : 1;
    const int64_t inside = CeilDiv(count, outside);
    if (inside > 1) plan.inner.push_back({i, inside});
    if (outside > 1) plan.outer.push_back({i, CeilDiv(count, inside), inside});
    wanted = outside > 1 ? 0 : wanted / count;
  }
}

}  // namespace

TilePlan PlanDirectTile(const Axes& axes, DType dtype, Isa isa) {
  Axes sorted = axes;
  std::ranges::stable_sort(sorted, {}, [](const Axis& axis) {
    return std::pair(axis.summed(), std::abs(axis.stride[kSideC]));
  });
  TilePlan plan{
      .nest = NestOfProduct(sorted, dtype, {dtype, dtype, dtype}), .unroll = 2, .is_bare = true};
  bool is_contiguous = true;
  for (int i = 0; i < std::ssize(sorted); ++i) {
    const Axis& axis = sorted[i];
    if (axis.summed()) {
      plan.summed.push_back(i);
      continue;
    }
    is_contiguous = is_contiguous && axis.stride[kSideC] == plan.width();
    const int64_t room = is_contiguous ? VectorBytes(isa) / ElementSize(dtype) / plan.width() : 1;
    plan.dimensions.push_back({{i}, axis.extent, std::min(axis.extent, room)});
  }

  const TileSearch search(plan, isa);
  plan.dimensions = search.best;
  plan.cycles = search.cycles;
  PlanLoopsOverTiles(plan, sorted);

  int64_t products = IsComplex(dtype) ? 2 : 1;
  for (const Dimension& dimension : plan.dimensions) products *= dimension.vectors;
  for (const int axis : plan.summed) {
    if (sorted[axis].extent > kMostWrittenProducts / products) break;
    products *= sorted[axis].extent;
    ++plan.written_out;
  }
  return plan;
}

}  // namespace einloom
