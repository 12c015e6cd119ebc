#include "engine/steps/row_tile.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "engine/steps/rates.h"
#include "engine/value/target_cpu.h"

namespace einloom {
namespace {

constexpr int64_t kLeastParallelUnits = 16;
constexpr int kMostRows = 8;  // More would run out of registers for their addresses.
constexpr int kMostVectors = 8;
constexpr double kLeastOpenRows = 50;
constexpr double kManyRows = 840;        // Whole tiles of every height.
constexpr double kUnpackedFactor = 1.1;  // Its vectors may straddle lines and crowd a cache's sets.

constexpr double kFarBytesInCycle = 4;

// Smaller weights may as well be packed for each tile that suits them.
constexpr double kLeastSharedBytes = 256 << 10;
constexpr int64_t kMostOpenTilesInChunk = 32;  // So that a few panels still make enough units.

int64_t PanelsOf(const Nest& nest, const RowTile& tile) {
  return tile.panels *
         CeilDiv(nest.axes[tile.lane_axis].extent.Likely(), int64_t{tile.width} * tile.vectors);
}

// The elements that an array is likely to have for each point of the kept axes.
double ElementsOf(const Nest& nest, int array) {
  double count = 1;
  double span = 1;  // Less if windows overlap.
  for (const Nest::Axis& axis : nest.axes) {
    if (Same(axis.strides[array], 0) || axis.role == Role::kBatch) continue;
    const auto extent = static_cast<double>(axis.extent.Likely());
    count *= extent;
    span += (extent - 1) * axis.strides[array].Magnitude();
  }
  return std::min(count, span);
}

void GiveRoles(Nest& nest, const RowTile& tile) {
  for (Nest::Axis& axis : nest.axes) {
    if (axis.role == Role::kBatch && Same(axis.strides[tile.shared], 0)) axis.role = Role::kRows;
  }
  nest.axes[tile.lane_axis].role = Role::kLanes;
}

// For so many rows, or for any number if there is none. With `panel`, its vectors fill whole panels
// of that width.
RowTile BestTile(const Nest& nest, RowTile tile, int registers, std::optional<double> rows,
                 int panel = 0) {
  const Nest::Axis& lanes = nest.axes[tile.lane_axis];
  const auto load = [&](const Size& stride) {
    return Same(stride, 1) ? 1.0 : kLoadsOfFarLane * tile.width;
  };
  const Size other_stride = lanes.strides[1 - tile.shared];
  const double depth = nest.LikelyCountOf(Role::kDepth);
  RowTile best = tile;
  best.cycles = 1e300;
  for (tile.rows = 1; tile.rows <= std::min<double>(rows.value_or(kMostRows), kMostRows);
       ++tile.rows) {
    for (tile.vectors = 1; tile.vectors <= kMostVectors; ++tile.vectors) {
      const int sums = tile.rows * tile.vectors;
      if (sums + std::min(tile.rows, tile.vectors) + 1 > registers) break;
      tile.panels = panel > 0 ? tile.vectors / panel : 1;
      if (panel > 0 && tile.vectors != panel &&
          (tile.vectors % panel != 0 || !Exactly(lanes.extent, tile.width * tile.vectors)))
        continue;
      const double shared =
          tile.vectors * (tile.packed || tile.copied ? 1 : load(lanes.strides[tile.shared]));
      const double other = Same(other_stride, 0) ? tile.rows : sums * load(other_stride);
      // The shared operand comes from further away, so of equal tiles the taller is better.
      const double term =
          TermCycles(sums, shared + other, true) + 2 * kUnhiddenLoad * shared + kLoopCycles;
      // The last of an open number of rows leaves half a tile idle.
      const double down = rows ? std::ceil(*rows / tile.rows)
                               : (std::max(nest.LikelyCountOf(Role::kRows), kLeastOpenRows) +
                                  (tile.rows - 1) / 2.0) /
                                     tile.rows;
      const double tiles = nest.LikelyCountOf(Role::kBatch) * down *
                           static_cast<double>(PanelsOf(nest, tile)) / tile.panels;
      tile.cycles = tiles * (depth * term + 2 * sums + kRowCycles * tile.rows + kTileCycles +
                             kEpilogueCycles);
      if (tile.cycles < best.cycles) best = tile;
    }
  }
  return best;
}

// The width of a panel that depends on the weights alone.
int SharedPanel(Nest nest, RowTile tile, int registers) {
  Nest::Axis lanes = nest.axes[tile.lane_axis];
  lanes.strides[1 - tile.shared] = 0;
  nest.axes = {lanes, {nest.CountOf(Role::kDepth), Role::kDepth}};
  tile.lane_axis = 0;
  return BestTile(nest, tile, registers, kManyRows).vectors;
}

// For a product before it is added, and for the ones that add up its halves.
int SpareRegisters(value::internal::Op multiply_add, const Target& target) {
  using value::internal::Op;
  if (target.isa == Isa::kNeon && multiply_add != Op::kFma) {
    // Only usdot takes its operands as they are. Otherwise each needs two registers.
    const bool has_usdot = target.ahead != nullptr && target.ahead->Has("i8mm");
    return multiply_add != Op::kDotBytes ? 9 : has_usdot ? 0 : 7;
  }
  return multiply_add == Op::kDotSmallBytes ? 2 : multiply_add == Op::kDotShorts ? 1 : 0;
}

// Whether a tile can load an operand's lanes.
bool HasLanes(const Nest::Axis& axis, int operand) {
  const Size& stride = axis.strides[operand];
  return axis.extent.IsFixed() ? stride.IsFixed() : Same(stride, 0) || Same(stride, 1);
}

// Whether an operand's short rows lie so far apart that they would fall into few sets of a cache.
bool Crowds(const Nest& nest, int operand) {
  constexpr int64_t kCrowdedBytes = 512;
  const int64_t size = ElementSize(nest.arrays[0].dtype);
  const Size lanes = nest.CountOf(Role::kLanes);
  return lanes.IsFixed() && lanes * size < kCrowdedBytes &&
         std::ranges::any_of(
             nest.axes,
             [&](const Nest::Axis& axis) {
               return axis.role == Role::kDepth && !Same(axis.strides[operand], 0) &&
                      Exactly(axis.strides[operand] * size, kCrowdedBytes);
             });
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
  const TilePlan::Dimension along{{}, axis.extent, tile.width, tile.vectors / tile.panels};
  std::vector<int64_t> lanes(along.vectors * tile.width);
  for (const int64_t batch : OffsetsAlong(nest, Role::kBatch, tile.shared)) {
    for (int64_t panel = 0; panel < PanelsOf(nest, tile); ++panel) {
      const int64_t first = std::min<int64_t>(panel * along.size(), axis.extent - along.size());
      for (int64_t i = 0; i < std::ssize(lanes); ++i)
        lanes[i] =
            (first + along.StartOf(i / tile.width) + i % tile.width) * axis.strides[tile.shared];
      for (const int64_t step : depth) {
        for (const int64_t lane : lanes)
          std::memcpy(packed++, shared + batch + step + lane, sizeof(T));
      }
    }
  }
}

// A chunk of the rows meets every panel in turn, so it has to stay in a cache meanwhile. If all the
// panels fit in the second, the chunk can be small enough for the first.
int64_t TilesInChunk(const Nest& nest, const RowTile& tile, const Machine& machine) {
  const int64_t size = ElementSize(nest.arrays[0].dtype);
  const auto row = static_cast<int64_t>(
      std::ceil(ElementsOf(nest, 1 - tile.shared) / nest.LikelyCountOf(Role::kRows)));
  const auto shared = size * static_cast<int64_t>(nest.LikelyCountOf(Role::kDepth) *
                                                  nest.LikelyCountOf(Role::kLanes));
  const int64_t room = shared <= machine.l2_bytes / 2 ? machine.l1_bytes / 2 : machine.l2_bytes / 2;
  return std::max<int64_t>(4, room / (row * size * tile.rows));
}

// Gives the shared operand the strides of its packed copy, and returns the elements of a panel.
int64_t UsePackedStrides(Nest& nest, const RowTile& tile) {
  const Shape shape = PackedShape(nest, tile);
  int64_t depth = shape[3];
  int64_t batch = shape[1] * shape[2] * shape[3];
  for (Nest::Axis& axis : std::views::reverse(nest.axes)) {
    Size& stride = axis.strides[tile.shared];
    if (axis.role == Role::kLanes) stride = 1;
    if (axis.role == Role::kDepth) stride = std::exchange(depth, depth * axis.extent);
    if (axis.role == Role::kBatch) stride = std::exchange(batch, batch * axis.extent);
  }
  return depth;
}

}  // namespace

std::optional<RowTile> BestRowTile(const Nest& nest, const TileOperands& operands,
                                   const Target& target) {
  const DType dtype = nest.arrays[0].dtype;
  const int64_t native = VectorBytes(target.isa) / ElementSize(dtype);
  std::optional<RowTile> best;
  for (const int axis : nest.AxesOf(Role::kBatch)) {
    for (const int shared : {0, 1}) {
      if (Same(nest.axes[axis].strides[shared], 0) || !HasLanes(nest.axes[axis], 1 - shared))
        continue;
      const uint64_t width =
          std::bit_floor<uint64_t>(std::min(native, nest.axes[axis].extent.Likely()));
      RowTile tile{.lane_axis = axis,
                   .shared = shared,
                   .packed = operands.constant[shared],
                   .width = static_cast<int>(width)};
      Nest trial = nest;
      GiveRoles(trial, tile);
      // What isn't packed is read again for each tile of rows, and has to be near.
      const bool apart = !Same(trial.axes[axis].strides[shared], 1);
      const double lanes_by_depth =
          trial.LikelyCountOf(Role::kLanes) * trial.LikelyCountOf(Role::kDepth);
      const double bytes = static_cast<double>(ElementSize(dtype)) *
                           (apart ? lanes_by_depth : ElementsOf(trial, shared));
      const bool is_reread = !tile.packed && trial.LikelyCountOf(Role::kRows) > kMostRows;
      if (is_reread && bytes > static_cast<double>(target.machine.l2_bytes) / 2 && nest.IsFixed())
        continue;
      tile.copied = is_reread && (apart || (!nest.IsFixed() && Crowds(trial, shared)));
      if (!tile.packed && !tile.copied && !HasLanes(trial.axes[axis], shared)) continue;
      const int registers =
          VectorRegisters(target.isa) - SpareRegisters(nest.formulas[0].multiply_add, target);
      const bool shares = tile.packed && operands.are_shared && bytes >= kLeastSharedBytes;
      tile = BestTile(trial, tile, registers,
                      trial.CountOf(Role::kRows).IsFixed()
                          ? std::optional(trial.LikelyCountOf(Role::kRows))
                          : std::nullopt,
                      shares ? SharedPanel(trial, tile, registers) : 0);
      if (!tile.packed) tile.cycles *= kUnpackedFactor;
      if (tile.copied)
        tile.cycles += kGatherCycles * trial.LikelyCountOf(Role::kBatch) * lanes_by_depth;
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
  if (tile.rows > nest.LikelyCountOf(Role::kRows) || tile.width > nest.LikelyCountOf(Role::kLanes))
    throw Error(ErrorCode::kInternal, "a product's tile is larger than the product");
}

Shape PackedShape(const Nest& nest, const RowTile& tile) {
  return {nest.CountOf(Role::kBatch), PanelsOf(nest, tile), nest.CountOf(Role::kDepth),
          int64_t{tile.vectors} / tile.panels * tile.width};
}

std::vector<int64_t> PackingKey(const Nest& nest, const RowTile& tile) {
  std::vector<int64_t> key = {ElementSize(nest.arrays[0].dtype), tile.width,
                              tile.vectors / tile.panels};
  for (const Nest::Axis& axis : nest.axes) {
    if (axis.role == Role::kRows) continue;
    key.insert(key.end(),
               {static_cast<int64_t>(axis.role), axis.extent, axis.strides[tile.shared]});
  }
  return key;
}

void Pack(const Nest& nest, const RowTile& tile, const void* shared, void* packed) {
  using Word = std::array<std::byte, 4>;
  using Long = std::array<std::byte, 8>;
  if (ElementSize(nest.arrays[0].dtype) == sizeof(Word))
    return PackAs(nest, tile, static_cast<const Word*>(shared), static_cast<Word*>(packed));
  PackAs(nest, tile, static_cast<const Long*>(shared), static_cast<Long*>(packed));
}

TilePlan PlanRowTile(Nest nest, const RowTile& tile, const Target& target) {
  TilePlan plan{.packed = tile.packed ? tile.shared : -1,
                .panels_in_tile = tile.panels,
                .panel_elements = tile.packed ? UsePackedStrides(nest, tile) : 0,
                .cycles = tile.cycles};
  for (const Nest::Axis& axis : nest.axes)
    plan.likely_terms *= static_cast<double>(axis.extent.Likely());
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

  const Size batches = plan.dimensions[2].tiles();
  const Size panels = plan.dimensions[lanes].tiles();
  const Size tiles = plan.dimensions[rows].tiles();
  const int64_t beside = batches.Likely() * panels.Likely();
  int64_t each = TilesInChunk(nest, tile, target.machine);
  if (tiles.IsFixed()) {
    int64_t chunks = CeilDiv(tiles, each);
    if (tile.cycles >= kLeastParallelTileCycles)
      chunks = std::max(chunks, CeilDiv(kLeastParallelUnits, beside));
    each = CeilDiv(tiles, chunks);
  } else if (beside < kLeastParallelUnits) {
    each = std::min(each, kMostOpenTilesInChunk);
  }
  const double weights = nest.LikelyCountOf(Role::kDepth) * nest.LikelyCountOf(Role::kLanes) *
                         static_cast<double>(ElementSize(nest.arrays[0].dtype));
  plan.prefetches = tile.packed && tile.panels == 1 && tiles.Likely() > 1 &&
                    weights > static_cast<double>(target.machine.l2_bytes) / 4;
  plan.halves =
      !tiles.IsFixed() && tile.rows > 1 && tile.packed && weights >= kLeastSharedBytes / 2;
  // Weights that can't stay near are worth sharing out, however little is done with each.
  if (tile.packed && weights > static_cast<double>(target.machine.l2_bytes)) {
    plan.cycles = std::max(plan.cycles, weights / kFarBytesInCycle);
    plan.streams = tile.panels > 1;
  }
  plan.inner = {{rows, each}};
  plan.outer = {{lanes, panels}, {rows, CeilDiv(tiles, each), each}, {2, batches}};

  plan.summed = nest.AxesOf(Role::kDepth);
  std::ranges::reverse(plan.summed);
  const int64_t innermost = plan.summed.empty() ? 1 : nest.axes[plan.summed[0]].extent.Likely();
  plan.unroll = innermost < 8 ? static_cast<int>(innermost) : 4;
  // LLVM would reorder an unrolled sum of integers, and run out of registers.
  if (nest.arrays[0].dtype == DType::kInt32) plan.unroll = 1;
  plan.nest = std::move(nest);
  return plan;
}

}  // namespace einloom
