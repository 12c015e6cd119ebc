#include "engine/steps/row_tile.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "engine/steps/rates.h"

namespace einloom {
namespace {

constexpr int64_t kLeastParallelUnits = 16;
constexpr int kMostRows = 8;  // More would run out of registers for their addresses.
constexpr int kMostVectors = 8;
constexpr double kUnpackedFactor = 1.1;  // Its vectors may straddle lines and crowd a cache's sets.

int64_t PanelsOf(const Nest& nest, const RowTile& tile) {
  return CeilDiv(nest.axes[tile.lane_axis].extent, int64_t{tile.width} * tile.vectors);
}

// The elements that an array has for each point of the kept axes.
int64_t ElementsOf(const Nest& nest, int array) {
  int64_t count = 1;
  int64_t span = 1;  // Less if windows overlap.
  for (const Nest::Axis& axis : nest.axes) {
    if (axis.strides[array] == 0 || axis.role == Role::kBatch) continue;
    count *= axis.extent;
    span += (axis.extent - 1) * std::abs(axis.strides[array]);
  }
  return std::min(count, span);
}

void GiveRoles(Nest& nest, const RowTile& tile) {
  for (Nest::Axis& axis : nest.axes) {
    if (axis.role == Role::kBatch && axis.strides[tile.shared] == 0) axis.role = Role::kRows;
  }
  nest.axes[tile.lane_axis].role = Role::kLanes;
}

RowTile BestTile(const Nest& nest, RowTile tile, int registers) {
  const Nest::Axis& lanes = nest.axes[tile.lane_axis];
  const auto load = [&](int64_t stride) {
    return stride == 1 ? 1.0 : kLoadsOfFarLane * tile.width;
  };
  const int64_t other_stride = lanes.strides[1 - tile.shared];
  const int64_t all_rows = nest.CountOf(Role::kRows);
  const auto depth = static_cast<double>(nest.CountOf(Role::kDepth));
  RowTile best = tile;
  best.cycles = 1e300;
  for (tile.rows = 1; tile.rows <= std::min<int64_t>(all_rows, kMostRows); ++tile.rows) {
    for (tile.vectors = 1; tile.vectors <= kMostVectors; ++tile.vectors) {
      const int sums = tile.rows * tile.vectors;
      if (sums + std::min(tile.rows, tile.vectors) + 1 > registers) break;
      const double shared =
          tile.vectors * (tile.packed || tile.copied ? 1 : load(lanes.strides[tile.shared]));
      const double other = other_stride == 0 ? tile.rows : sums * load(other_stride);
      // The shared operand comes from further away, so of equal tiles the taller is better.
      const double term =
          TermCycles(sums, shared + other, true) + 2 * kUnhiddenLoad * shared + kLoopCycles;
      const auto tiles = static_cast<double>(nest.CountOf(Role::kBatch) * PanelsOf(nest, tile) *
                                             CeilDiv(all_rows, tile.rows));
      tile.cycles = tiles * (depth * term + 2 * sums + kRowCycles * tile.rows + kTileCycles +
                             kEpilogueCycles);
      if (tile.cycles < best.cycles) best = tile;
    }
  }
  return best;
}

std::vector<int64_t> OffsetsAlong(const Nest& nest, Role role, int array) {
  std::vector<int64_t> offsets = {0};
  for (const int index : nest.AxesOf(role)) {
    const Nest::Axis& axis = nest.axes[index];
    std::vector<int64_t> longer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < axis.extent; ++i) longer.push_back(offset + i * axis.strides[array]);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

template <typename T>
void PackAs(const Nest& nest, const RowTile& tile, const T* shared, T* packed) {
  const Nest::Axis& axis = nest.axes[tile.lane_axis];
  const std::vector<int64_t> depth = OffsetsAlong(nest, Role::kDepth, tile.shared);
  std::vector<int64_t> lanes(static_cast<size_t>(tile.vectors) * tile.width);
  const TilePlan::Dimension along{{}, axis.extent, tile.width, tile.vectors};
  for (const int64_t batch : OffsetsAlong(nest, Role::kBatch, tile.shared)) {
    for (int64_t panel = 0; panel < PanelsOf(nest, tile); ++panel) {
      const int64_t first = std::min(panel * along.size(), axis.extent - along.size());
      for (int64_t i = 0; i < std::ssize(lanes); ++i)
        lanes[i] =
            (first + along.StartOf(i / tile.width) + i % tile.width) * axis.strides[tile.shared];
      for (const int64_t step : depth) {
        for (const int64_t lane : lanes) *packed++ = shared[batch + step + lane];
      }
    }
  }
}

// A chunk of the rows meets every panel in turn, so it has to stay in a cache meanwhile. If all the
// panels fit in the second, the chunk can be small enough for the first.
int64_t TilesInChunk(const Nest& nest, const RowTile& tile, const Machine& machine) {
  const int64_t size = ElementSize(nest.arrays[0].dtype);
  const int64_t row = CeilDiv(ElementsOf(nest, 1 - tile.shared), nest.CountOf(Role::kRows));
  const int64_t shared = nest.CountOf(Role::kDepth) * nest.CountOf(Role::kLanes) * size;
  const int64_t room = shared <= machine.l2_bytes / 2 ? machine.l1_bytes / 2 : machine.l2_bytes / 2;
  return std::max<int64_t>(4, room / (row * size * tile.rows));
}

// Gives the shared operand the strides of its packed copy, and returns the elements of a panel.
int64_t UsePackedStrides(Nest& nest, const RowTile& tile) {
  const Shape shape = PackedShape(nest, tile);
  int64_t depth = shape[3];
  int64_t batch = shape[1] * shape[2] * shape[3];
  for (Nest::Axis& axis : std::views::reverse(nest.axes)) {
    int64_t& stride = axis.strides[tile.shared];
    if (axis.role == Role::kLanes) stride = 1;
    if (axis.role == Role::kDepth) stride = std::exchange(depth, depth * axis.extent);
    if (axis.role == Role::kBatch) stride = std::exchange(batch, batch * axis.extent);
  }
  return depth;
}

}  // namespace

std::optional<RowTile> BestRowTile(const Nest& nest, const std::array<bool, 2>& constant,
                                   const Target& target) {
  const DType dtype = nest.arrays[0].dtype;
  const int64_t native = VectorBytes(target.isa) / ElementSize(dtype);
  std::optional<RowTile> best;
  for (const int axis : nest.AxesOf(Role::kBatch)) {
    for (const int shared : {0, 1}) {
      if (nest.axes[axis].strides[shared] == 0) continue;
      const uint64_t width = std::bit_floor<uint64_t>(std::min(native, nest.axes[axis].extent));
      RowTile tile{.lane_axis = axis,
                   .shared = shared,
                   .packed = constant[shared],
                   .width = static_cast<int>(width)};
      Nest trial = nest;
      GiveRoles(trial, tile);
      // What isn't packed is read again for each tile of rows, and has to be near.
      const bool apart = trial.axes[axis].strides[shared] != 1;
      const int64_t bytes =
          ElementSize(dtype) * (apart ? trial.CountOf(Role::kLanes) * trial.CountOf(Role::kDepth)
                                      : ElementsOf(trial, shared));
      if (!tile.packed && trial.CountOf(Role::kRows) > kMostRows &&
          bytes > target.machine.l2_bytes / 2)
        continue;
      tile.copied = !tile.packed && trial.CountOf(Role::kRows) > kMostRows && apart;
      tile = BestTile(trial, tile, VectorRegisters(target.isa));
      if (!tile.packed) tile.cycles *= kUnpackedFactor;
      if (tile.copied) {
        tile.cycles += kGatherCycles * static_cast<double>(trial.CountOf(Role::kBatch) *
                                                           trial.CountOf(Role::kLanes) *
                                                           trial.CountOf(Role::kDepth));
      }
      if (!best || tile.cycles <= best->cycles) best = tile;
    }
  }
  return best;
}

void OrderForTiles(Nest& nest, RowTile& tile) {
  GiveRoles(nest, tile);
  for (const Role role : {Role::kBatch, Role::kRows, Role::kDepth})
    nest.SortAxes(role, role == Role::kBatch ? tile.shared : 1 - tile.shared);
  tile.lane_axis = nest.AxesOf(Role::kLanes)[0];
  // The last tile steps back to end with the nest, so one that is too large would start before it.
  if (tile.rows > nest.CountOf(Role::kRows) || tile.width > nest.CountOf(Role::kLanes))
    throw Error(ErrorCode::kInternal, "a product's tile is larger than the product");
}

Shape PackedShape(const Nest& nest, const RowTile& tile) {
  return {nest.CountOf(Role::kBatch), PanelsOf(nest, tile), nest.CountOf(Role::kDepth),
          int64_t{tile.vectors} * tile.width};
}

std::vector<int64_t> PackingKey(const Nest& nest, const RowTile& tile) {
  std::vector<int64_t> key = {ElementSize(nest.arrays[0].dtype), tile.width, tile.vectors};
  for (const Nest::Axis& axis : nest.axes) {
    if (axis.role == Role::kRows) continue;
    key.insert(key.end(),
               {static_cast<int64_t>(axis.role), axis.extent, axis.strides[tile.shared]});
  }
  return key;
}

void Pack(const Nest& nest, const RowTile& tile, const void* shared, void* packed) {
  if (nest.arrays[0].dtype == DType::kFloat32)
    return PackAs(nest, tile, static_cast<const float*>(shared), static_cast<float*>(packed));
  PackAs(nest, tile, static_cast<const double*>(shared), static_cast<double*>(packed));
}

TilePlan PlanRowTile(Nest nest, const RowTile& tile, const Target& target) {
  TilePlan plan{.packed = tile.packed ? tile.shared : -1,
                .panel_elements = tile.packed ? UsePackedStrides(nest, tile) : 0,
                .cycles = tile.cycles};
  nest.MergeAxes();
  const auto dimension = [&](Role role, int64_t lanes, int64_t vectors) {
    return TilePlan::Dimension{nest.AxesOf(role), nest.CountOf(role), lanes, vectors};
  };
  // The shorter side of the tile goes fastest, which keeps the fewest loads in registers.
  const size_t lanes = plan.lane_dimension = tile.vectors <= tile.rows ? 0 : 1;
  const size_t rows = 1 - lanes;
  plan.dimensions.assign(3, dimension(Role::kBatch, 1, 1));
  plan.dimensions[lanes] = dimension(Role::kLanes, tile.width, tile.vectors);
  plan.dimensions[rows] = dimension(Role::kRows, 1, tile.rows);

  const int64_t batches = plan.dimensions[2].tiles();
  const int64_t panels = plan.dimensions[lanes].tiles();
  const int64_t tiles = plan.dimensions[rows].tiles();
  int64_t chunks = CeilDiv(tiles, TilesInChunk(nest, tile, target.machine));
  if (tile.cycles >= kLeastParallelTileCycles)
    chunks = std::max(chunks, CeilDiv(kLeastParallelUnits, batches * panels));
  const int64_t each = CeilDiv(tiles, chunks);
  plan.inner = {{rows, each}};
  plan.outer = {{lanes, panels}, {rows, CeilDiv(tiles, each), each}, {2, batches}};

  plan.summed = nest.AxesOf(Role::kDepth);
  std::ranges::reverse(plan.summed);
  const int64_t innermost = plan.summed.empty() ? 1 : nest.axes[plan.summed[0]].extent;
  plan.unroll = innermost < 8 ? static_cast<int>(innermost) : 4;
  plan.nest = std::move(nest);
  return plan;
}

}  // namespace einloom
