#include "engine/model/tiles.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "engine/model/point.h"
#include "engine/model/sum_blocks.h"
#include "engine/value/simd.h"

namespace einloom::model {
namespace {

using value::Scalar;
using Role = Nest::Role;

constexpr double kLeastParallelCycles = 25e3;
constexpr int64_t kLeastParallelUnits = 16;
// As deep as a block of the einsum engine's. Ending one costs each sum about 4 cycles in 256.
constexpr int64_t kTermsInBlock = 512;

int64_t PanelsOf(const Nest& nest, const TilePlan& plan) {
  return CeilDiv(nest.axes[plan.lane_axis].extent, int64_t{plan.width} * plan.vectors);
}

// The elements that an array has for each point of the kept axes.
int64_t ElementsOf(const Nest& nest, int array) {
  int64_t count = 1;
  int64_t span = 1;  // Less if windows overlap.
  for (const Nest::Axis& axis : nest.axes) {
    if (axis.strides[array] == 0 || axis.role == Role::kKept) continue;
    count *= axis.extent;
    span += (axis.extent - 1) * std::abs(axis.strides[array]);
  }
  return std::min(count, span);
}

void GiveRoles(Nest& nest, const TilePlan& plan) {
  for (Nest::Axis& axis : nest.axes) {
    if (axis.role == Role::kKept && axis.strides[plan.shared] == 0) axis.role = Role::kRows;
  }
  nest.axes[plan.lane_axis].role = Role::kLanes;
}

// Two multiply-adds and two loads start in each cycle, and a sum takes four.
TilePlan BestTile(const Nest& nest, TilePlan plan, int registers) {
  const Nest::Axis& lanes = nest.axes[plan.lane_axis];
  const auto load = [&](int64_t stride) { return stride == 1 ? 1.0 : 2.0 * plan.width; };
  const int64_t other_stride = lanes.strides[1 - plan.shared];
  const int64_t all_rows = nest.CountOf(Role::kRows);
  const auto depth = static_cast<double>(nest.CountOf(Role::kReduced));
  TilePlan best = plan;
  best.cycles = 1e300;
  // More rows would run out of registers for their addresses.
  for (plan.rows = 1; plan.rows <= std::min<int64_t>(all_rows, 8); ++plan.rows) {
    for (plan.vectors = 1; plan.vectors <= 8; ++plan.vectors) {
      const int sums = plan.rows * plan.vectors;
      if (sums + std::min(plan.rows, plan.vectors) + 1 > registers) break;
      const double shared =
          plan.vectors * (plan.packed || plan.copied ? 1 : load(lanes.strides[plan.shared]));
      const double other = other_stride == 0 ? plan.rows : sums * load(other_stride);
      // The shared operand comes from further away, so of equal tiles the taller is better.
      const double step = std::max({sums / 2.0, (shared + other) / 2, 4.0}) + 0.1 * shared + 0.2;
      const auto tiles = static_cast<double>(nest.CountOf(Role::kKept) * PanelsOf(nest, plan) *
                                             CeilDiv(all_rows, plan.rows));
      plan.cycles = tiles * (depth * step + 2 * sums + 3 * plan.rows + 10);
      if (plan.cycles < best.cycles) best = plan;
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
void PackAs(const Nest& nest, const TilePlan& plan, const T* shared, T* packed) {
  const Nest::Axis& axis = nest.axes[plan.lane_axis];
  const std::vector<int64_t> depth = OffsetsAlong(nest, Role::kReduced, plan.shared);
  std::vector<int64_t> lanes(static_cast<size_t>(plan.vectors) * plan.width);
  for (const int64_t batch : OffsetsAlong(nest, Role::kKept, plan.shared)) {
    for (int64_t panel = 0; panel < PanelsOf(nest, plan); ++panel) {
      for (int64_t i = 0; i < std::ssize(lanes); ++i) {
        const int64_t first = (panel * plan.vectors + i / plan.width) * plan.width;
        lanes[i] = (std::min(first, axis.extent - plan.width) + i % plan.width) *
                   axis.strides[plan.shared];
      }
      for (const int64_t step : depth) {
        for (const int64_t lane : lanes) *packed++ = shared[batch + step + lane];
      }
    }
  }
}

// The last tile of the rows, and the last vectors of the lanes, overlap those before them. So there
// is one shape of tile, and no mask.
class Writer {
 public:
  Writer(const Nest& nest, const TilePlan& plan, std::span<const value::Value> arrays)
      : nest_(nest),
        plan_(plan),
        arrays_(arrays),
        dtype_(nest.arrays[0].dtype),
        rows_(nest.AxesOf(Role::kRows)),
        depth_(nest.AxesOf(Role::kReduced)),
        point_(nest, arrays, plan.lane_axis) {
    point_.width = plan.width;
  }

  void Write(const Machine& machine) {
    const int64_t batches = nest_.CountOf(Role::kKept);
    const int64_t panels = PanelsOf(nest_, plan_);
    const int64_t tiles = CeilDiv(nest_.CountOf(Role::kRows), plan_.rows);
    const bool parallel = plan_.cycles >= kLeastParallelCycles;
    int64_t chunks = CeilDiv(tiles, TilesInChunk(machine));
    if (parallel) chunks = std::max(chunks, CeilDiv(kLeastParallelUnits, batches * panels));
    const int64_t each = CeilDiv(tiles, chunks);
    chunks = CeilDiv(tiles, each);
    value::Range(batches * chunks * panels).Unroll(1).Run(parallel, [&](const Scalar& unit) {
      const Scalar panel = unit % panels;
      const Scalar first = unit / panels % chunks * each;
      const Scalar batch = unit / (panels * chunks);
      point_.MoveTo(nest_.AxesOf(Role::kKept), batch);
      if (plan_.packed) panel_ = arrays_[plan_.shared].SliceAlong(0, batch).SliceAlong(0, panel);
      value::For(value::Range(first, Min(first + each, tiles)).Unroll(1), [&](const Scalar& tile) {
        Tile(Min(tile * plan_.rows, nest_.CountOf(Role::kRows) - plan_.rows), panel);
      });
    });
  }

 private:
  // A chunk of the rows meets every panel in turn, so it has to stay in a cache meanwhile. If all
  // the panels fit in the second, the chunk can be small enough for the first.
  int64_t TilesInChunk(const Machine& machine) const {
    const int64_t size = ElementSize(dtype_);
    const int64_t rows = nest_.CountOf(Role::kRows);
    const int64_t other = ElementsOf(nest_, 1 - plan_.shared);
    const int64_t shared = nest_.CountOf(Role::kReduced) * nest_.CountOf(Role::kLanes) * size;
    const int64_t room =
        shared <= machine.l2_bytes / 2 ? machine.l1_bytes / 2 : machine.l2_bytes / 2;
    return std::max<int64_t>(4, room / (CeilDiv(other, rows) * size * plan_.rows));
  }

  void MoveToVector(Point& point, const Scalar& panel, const Scalar& vector) const {
    const int64_t lanes = nest_.axes[plan_.lane_axis].extent;
    const Scalar first = (panel * plan_.vectors + vector) * plan_.width;
    const bool even = lanes % (int64_t{plan_.vectors} * plan_.width) == 0;
    point.MoveTo(plan_.lane_axis, even ? first : Min(first, lanes - plan_.width));
  }

  void Tile(const Scalar& first_row, const Scalar& panel) {
    std::vector<Point> rows(plan_.rows, point_);
    for (int row = 0; row < plan_.rows; ++row) rows[row].MoveTo(rows_, first_row + row);
    // Through memory, so that a long epilogue is written once and not for each vector.
    const value::Value tile = SumTile(rows, panel);
    const value::Lanes all(0, plan_.width);
    const bool is_short = nest_.formulas.size() <= 6;
    value::For(value::Range(plan_.rows).Unroll(1), [&](const Scalar& row) {
      Point point = point_;
      point.MoveTo(rows_, first_row + row);
      value::For(value::Range(plan_.vectors).Unroll(is_short ? plan_.vectors : 1),
                 [&](const Scalar& vector) {
                   MoveToVector(point, panel, vector);
                   Known known(nest_.formulas.size());
                   known[0].emplace(Cast(Scalar(tile(row, vector, all)), dtype_));
                   for (int i = 0; i < std::ssize(known); ++i) {
                     if (nest_.formulas[i].stored_in >= 0) point.Store(i, known);
                   }
                 });
    });
  }

  // Gives the sums by row, vector and lane.
  value::Value SumTile(std::vector<Point>& rows, const Scalar& panel) {
    const bool is_long = nest_.CountOf(Role::kReduced) > kTermsInBlock;
    const value::Value tile = value::Allocate(is_long ? TotalType(dtype_) : dtype_,
                                              {plan_.rows, plan_.vectors, plan_.width},
                                              is_long ? value::Fill::kZeros : value::Fill::kNone);
    const auto total = [&](size_t i) {
      return tile(i / plan_.vectors, i % plan_.vectors, value::Lanes(0, plan_.width));
    };
    const Scalar zero = value::Splat(value::Cast(0, dtype_), plan_.width);
    std::vector<Scalar> sums(static_cast<size_t>(plan_.rows) * plan_.vectors, zero);
    const SumBlocks blocks{kTermsInBlock, [&] {
                             for (size_t i = 0; i < sums.size(); ++i) {
                               total(i) = total(i) + Cast(sums[i], tile.Type());
                               sums[i] = zero;
                             }
                           }};
    Sum(rows, 0, int64_t{0}, blocks,
        [&](const Scalar& step) { MultiplyAdd(rows, panel, step, sums); });
    for (size_t i = 0; i < sums.size() && !is_long; ++i) total(i) = sums[i];
    return tile;
  }

  // `body` gets the position along the whole depth.
  void Sum(std::vector<Point>& rows, size_t level, const Scalar& outer, const SumBlocks& blocks,
           const std::function<void(const Scalar&)>& body) {
    if (level == depth_.size()) return body(outer);
    const int64_t extent = nest_.axes[depth_[level]].extent;
    int64_t inner = 1;
    for (const int axis : std::span(depth_).subspan(level + 1)) inner *= nest_.axes[axis].extent;
    int unroll = 1;
    if (level + 1 == depth_.size()) unroll = extent < 8 ? static_cast<int>(extent) : 4;
    blocks.For(extent, inner, unroll, [&](const Scalar& index) {
      for (Point& row : rows) row.MoveTo(depth_[level], index);
      Sum(rows, level + 1, outer * extent + index, blocks, body);
    });
  }

  void MultiplyAdd(std::vector<Point>& rows, const Scalar& panel, const Scalar& step,
                   std::vector<Scalar>& sums) const {
    const bool broadcasts = nest_.axes[plan_.lane_axis].strides[1 - plan_.shared] == 0;
    Known shared(plan_.vectors);
    Known other(plan_.rows);
    // Each load comes as late as it can, which keeps the fewest registers busy.
    for (int i = 0; i < std::ssize(sums); ++i) {
      const bool by_rows = plan_.vectors <= plan_.rows;
      const int row = by_rows ? i / plan_.vectors : i % plan_.rows;
      const int vector = by_rows ? i % plan_.vectors : i / plan_.rows;
      MoveToVector(rows[row], panel, vector);
      std::optional<Scalar>& b = shared[vector];
      if (!b) {
        b.emplace(plan_.packed ? panel_(step, value::Lanes(vector * plan_.width, plan_.width))
                               : rows[row].Load(plan_.shared));
      }
      std::optional<Scalar>& a = other[row];
      if (!a || !broadcasts) a.emplace(rows[row].Load(1 - plan_.shared));
      Scalar& sum = sums[row * plan_.vectors + vector];
      sum = Fma(*a, *b, sum);
    }
  }

  const Nest& nest_;
  const TilePlan& plan_;
  std::span<const value::Value> arrays_;
  DType dtype_;
  std::vector<int> rows_;
  std::vector<int> depth_;
  Point point_;
  value::Value panel_;
};

}  // namespace

std::optional<TilePlan> ChooseTiles(const Nest& nest, const std::array<bool, 2>& constant,
                                    const Target& target) {
  const DType dtype = nest.arrays[0].dtype;
  // Narrower vectors have no fused multiply-add.
  if ((dtype != DType::kFloat32 && dtype != DType::kFloat64) || VectorBytes(target.isa) < 32)
    return std::nullopt;
  const int64_t native = VectorBytes(target.isa) / ElementSize(dtype);
  std::optional<TilePlan> best;
  for (const int axis : nest.AxesOf(Role::kKept)) {
    for (const int shared : {0, 1}) {
      if (nest.axes[axis].strides[shared] == 0) continue;
      const uint64_t width = std::bit_floor<uint64_t>(std::min(native, nest.axes[axis].extent));
      TilePlan plan{.lane_axis = axis,
                    .shared = shared,
                    .packed = constant[shared],
                    .width = static_cast<int>(width)};
      Nest trial = nest;
      GiveRoles(trial, plan);
      // What isn't packed is read again for each tile of rows, and has to be near.
      const bool apart = trial.axes[axis].strides[shared] != 1;
      const int64_t bytes =
          ElementSize(dtype) * (apart ? trial.CountOf(Role::kLanes) * trial.CountOf(Role::kReduced)
                                      : ElementsOf(trial, shared));
      if (!plan.packed && trial.CountOf(Role::kRows) > 8 && bytes > target.machine.l2_bytes / 2)
        continue;
      plan.copied = !plan.packed && trial.CountOf(Role::kRows) > 8 && apart;
      plan = BestTile(trial, plan, target.isa == Isa::kAvx512 ? 32 : 16);
      if (!plan.packed) plan.cycles *= 1.1;
      if (plan.copied) {
        plan.cycles +=
            2.0 * static_cast<double>(trial.CountOf(Role::kKept) * trial.CountOf(Role::kLanes) *
                                      trial.CountOf(Role::kReduced));
      }
      if (!best || plan.cycles <= best->cycles) best = plan;
    }
  }
  const double at_peak = static_cast<double>(nest.CountOf(Role::kKept)) *
                         static_cast<double>(nest.CountOf(Role::kReduced)) /
                         static_cast<double>(2 * native);
  // The general kernels have to store the result and read it again for the maps, and cost more to
  // start.
  const double general = 4 * at_peak + static_cast<double>(nest.CountOf(Role::kKept)) + 3000;
  return best && best->cycles < general ? best : std::nullopt;
}

void OrderForTiles(Nest& nest, TilePlan& plan) {
  GiveRoles(nest, plan);
  for (const Role role : {Role::kKept, Role::kRows, Role::kReduced})
    nest.SortAxes(role, role == Role::kKept ? plan.shared : 1 - plan.shared);
  plan.lane_axis = nest.AxesOf(Role::kLanes)[0];
  // The last tile steps back to end with the nest, so one that is too large would start before it.
  if (plan.rows > nest.CountOf(Role::kRows) || plan.width > nest.CountOf(Role::kLanes))
    throw Error(ErrorCode::kInternal, "a product's tile is larger than the product");
}

Shape PackedShape(const Nest& nest, const TilePlan& plan) {
  return {nest.CountOf(Role::kKept), PanelsOf(nest, plan), nest.CountOf(Role::kReduced),
          int64_t{plan.vectors} * plan.width};
}

std::vector<int64_t> PackingKey(const Nest& nest, const TilePlan& plan) {
  std::vector<int64_t> key = {ElementSize(nest.arrays[0].dtype), plan.width, plan.vectors};
  for (const Nest::Axis& axis : nest.axes) {
    if (axis.role == Role::kRows) continue;
    key.insert(key.end(),
               {static_cast<int64_t>(axis.role), axis.extent, axis.strides[plan.shared]});
  }
  return key;
}

void Pack(const Nest& nest, const TilePlan& plan, const void* shared, void* packed) {
  if (nest.arrays[0].dtype == DType::kFloat32)
    return PackAs(nest, plan, static_cast<const float*>(shared), static_cast<float*>(packed));
  PackAs(nest, plan, static_cast<const double*>(shared), static_cast<double*>(packed));
}

void MergeForTiles(Nest& nest, TilePlan& plan) {
  for (Nest::Axis& axis : nest.axes) {
    if (plan.packed) axis.strides[plan.shared] = 0;
  }
  nest.MergeAxes();
  plan.lane_axis = nest.AxesOf(Role::kLanes)[0];
}

void WriteTiles(const Nest& nest, const TilePlan& plan, const Machine& machine,
                std::span<const value::Value> arrays) {
  Writer(nest, plan, arrays).Write(machine);
}

}  // namespace einloom::model
