#include "engine/steps/tile_writer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <map>
#include <optional>
#include <ranges>
#include <tuple>

#include "engine/steps/point.h"
#include "engine/steps/sum_blocks.h"
#include "engine/value/simd.h"

namespace einloom {
namespace {

using value::Lanes;
using value::Range;
using value::Scalar;
using value::Simd;
using Dimension = TilePlan::Dimension;
using Position = PerSide<Scalar>;

// As deep as a block of the prebuilt kernels. Ending one costs each sum about 4 cycles in 256.
constexpr int64_t kTermsInBlock = 512;
// The maps after a product are written for each vector only if they are no more than these.
constexpr size_t kMostUnrolledFormulas = 6;

// The operands, and a bare product's result, are vectors of reals from their lowest address to
// their highest. Offsets and strides in this file count those reals.
int FlatArrays(const TilePlan& plan) { return plan.is_bare ? 3 : 2; }
int PartsOf(const TilePlan& plan) { return IsComplex(plan.nest.arrays[0].dtype) ? 2 : 1; }

void Extend(IndexRange& reach, int64_t far) { (far < 0 ? reach.begin : reach.end) += far; }

IndexRange ReachOf(const TilePlan& plan, int array) {
  if (array == plan.packed) {
    const int64_t panels = plan.dimensions[plan.lane_dimension].tiles();
    return {0, plan.nest.CountOf(Role::kBatch) * panels * plan.panel_elements};
  }
  IndexRange reach{0, PartsOf(plan)};
  for (const Nest::Axis& axis : plan.nest.axes)
    Extend(reach, axis.strides[array] * (axis.extent - 1) * PartsOf(plan));
  return reach;
}

class Writer {
 public:
  Writer(const TilePlan& plan, std::span<const value::Value> arrays)
      : plan_(plan),
        nest_(plan.nest),
        arrays_(arrays),
        parts_(PartsOf(plan)),
        width_(static_cast<int>(plan.width()) * parts_),
        real_(RealPartOf(nest_.arrays[0].dtype)) {
    for (const Side side : {kSideA, kSideB}) {
      for (const int64_t lane : LaneOffsets(plan, side)) {
        // Of a complex A a vector takes one part, twice.
        for (int part = 0; part < parts_; ++part)
          lanes_[side].push_back(lane * parts_ + (side == kSideB ? part : 0));
      }
      safe_[side] = SafeReach(side);
    }
  }

  void Unit(const Scalar& unit) const {
    value::Index tiles(plan_.dimensions.size(), int64_t{0});
    Scalar rest = value::Cast<uint64_t>(unit);
    for (const TilePlan::Loop& loop : plan_.outer) {
      tiles[loop.dimension] = value::Cast<int64_t>(rest % loop.count) * loop.tiles;
      rest /= loop.count;
    }
    Tiles(tiles, plan_.inner.size());
  }

 private:
  // One of a tile's vectors is a fixed way from a base. A tile has one base, unless it has rows
  // along several axes, which only running can find.
  struct Vector {
    std::array<size_t, 3> base = {};
    PerSide<int64_t> offset = {};
  };

  struct Tile {
    value::Index firsts;  // Along each dimension.
    std::vector<Position> bases;
    std::vector<Vector> vectors = {{}};
    std::vector<Simd> sums;  // For each vector, by the real parts of A and by the imaginary ones.
  };

  int64_t StrideOf(int axis, Side side) const {
    return side < FlatArrays(plan_) ? nest_.axes[axis].strides[side] * parts_ : 0;
  }

  bool IsPanel(size_t dimension, Side side) const {
    return side == plan_.packed && dimension == plan_.lane_dimension;
  }

  // All that lies between two of the numbers that one base leads to in one round of the loops.
  IndexRange SafeReach(Side side) const {
    IndexRange reach{0, parts_};
    for (size_t i = 0; i < plan_.dimensions.size(); ++i) {
      const Dimension& dimension = plan_.dimensions[i];
      const int64_t size =
          IsPanel(i, side) ? dimension.lanes * dimension.vectors : dimension.size();
      if (dimension.axes.size() == 1) Extend(reach, StrideOf(dimension.axes[0], side) * (size - 1));
    }
    for (const int axis : std::span(plan_.summed).first(plan_.written_out))
      Extend(reach, StrideOf(axis, side) * (nest_.axes[axis].extent - 1));
    return reach;
  }

  Position Moved(const Position& at, int axis, const Scalar& index) const {
    return {at[0] + index * StrideOf(axis, kSideA), at[1] + index * StrideOf(axis, kSideB),
            at[2] + index * StrideOf(axis, kSideC)};
  }

  Position MovedAlong(Position at, const Dimension& dimension, const Scalar& position) const {
    Point point(nest_, arrays_, 0);
    point.MoveTo(dimension.axes, position);
    for (const int axis : dimension.axes) at = Moved(at, axis, point.IndexOf(axis));
    return at;
  }

  void Tiles(const value::Index& tiles, size_t loops) const {
    if (loops > 0) {
      const TilePlan::Loop& loop = plan_.inner[loops - 1];
      const int64_t all = plan_.dimensions[loop.dimension].tiles();
      const Scalar& first = tiles[loop.dimension];
      const Range range =
          all % loop.count == 0 ? Range(loop.count) : Range(Min(all - first, loop.count));
      return value::For(range.Unroll(1), [&](const Scalar& i) {
        value::Index moved = tiles;
        moved[loop.dimension] += i;
        Tiles(moved, loops - 1);
      });
    }

    Tile tile = TileAt(tiles);
    tile.sums.assign(tile.vectors.size() * parts_, Splat(value::Cast(0, real_), width_));
    if (!plan_.is_bare) return SumAndMap(tile);
    Sum(tile, {int64_t{0}, int64_t{0}, int64_t{0}}, plan_.summed.size(), {});
    for (size_t v = 0; v < tile.vectors.size(); ++v) {
      const auto& [base, offset] = tile.vectors[v];
      arrays_[kSideC](Lanes(tile.bases[base[kSideC]][kSideC] + offset[kSideC], width_)) =
          parts_ == 1 ? tile.sums[v] : Join(tile.sums[2 * v], tile.sums[2 * v + 1]);
    }
  }

  Tile TileAt(const value::Index& tiles) const {
    Tile tile;
    Position at = {-ReachOf(plan_, kSideA).begin, -ReachOf(plan_, kSideB).begin,
                   plan_.is_bare ? -ReachOf(plan_, kSideC).begin : 0};
    std::optional<size_t> rows;
    for (size_t i = 0; i < tiles.size(); ++i) {
      const Dimension& dimension = plan_.dimensions[i];
      const Scalar first = tiles[i] * dimension.size();
      const int64_t last = dimension.extent - dimension.size();
      tile.firsts.push_back(last % dimension.size() == 0 ? first : Min(first, last));
      if (dimension.axes.size() > 1 && dimension.vectors > 1) {
        rows = i;
      } else {
        const Position moved = MovedAlong(at, dimension, tile.firsts[i]);
        for (const Side side : kSides)
          at[side] = IsPanel(i, side) ? at[side] + tiles[i] * plan_.panel_elements : moved[side];
      }

      const size_t inner = tile.vectors.size();
      for (size_t made = inner; made < inner * dimension.vectors; ++made) {
        const auto number = static_cast<int64_t>(made / inner);
        Vector vector = tile.vectors[made % inner];
        for (const Side side : kSides) {
          const int64_t stride = StrideOf(dimension.axes[0], side);
          if (rows == i) {
            const auto moves = [&](int axis) { return StrideOf(axis, side) != 0; };
            vector.base[side] = std::ranges::any_of(dimension.axes, moves) ? number : 0;
          } else {
            vector.offset[side] +=
                stride * (IsPanel(i, side) ? number * dimension.lanes : dimension.StartOf(number));
          }
        }
        tile.vectors.push_back(vector);
      }
    }
    if (!rows) tile.bases = {at};
    for (int64_t row = 0; rows && row < plan_.dimensions[*rows].vectors; ++row)
      tile.bases.push_back(MovedAlong(at, plan_.dimensions[*rows], tile.firsts[*rows] + row));
    return tile;
  }

  // Over the first so many of the summed axes. `at` is from the tile's bases.
  void Sum(Tile& tile, const Position& at, size_t axes, const SumBlocks& blocks) const {
    if (axes == plan_.written_out) return WriteOut(tile, at, {}, axes);
    int64_t inner = 1;
    for (const int axis : std::span(plan_.summed).first(axes - 1)) inner *= nest_.axes[axis].extent;
    const int axis = plan_.summed[axes - 1];
    blocks.For(nest_.axes[axis].extent, inner, axes == 1 ? plan_.unroll : 1,
               [&](const Scalar& k) { Sum(tile, Moved(at, axis, k), axes - 1, blocks); });
  }

  void WriteOut(Tile& tile, const Position& at, PerSide<int64_t> offset, size_t axes) const {
    if (axes > 0) {
      const int axis = plan_.summed[axes - 1];
      for (int64_t k = 0; k < nest_.axes[axis].extent; ++k) {
        WriteOut(tile, at, offset, axes - 1);
        for (const Side side : kSides) offset[side] += StrideOf(axis, side);
      }
      return;
    }
    // Each load comes as late as it can, which keeps the fewest registers busy.
    std::map<std::tuple<Side, size_t, int64_t>, Simd> loaded;
    const auto load = [&](Side side, const Vector& vector, size_t part) -> const Simd& {
      const int64_t start = offset[side] + vector.offset[side] + static_cast<int64_t>(part);
      const std::tuple key(side, vector.base[side], start);
      if (!loaded.contains(key))
        loaded.emplace(key, Load(side, tile.bases[vector.base[side]][side] + at[side], start));
      return loaded.at(key);
    };
    for (size_t i = 0; i < tile.sums.size(); ++i) {
      const Simd& a = load(kSideA, tile.vectors[i / parts_], i % parts_);
      tile.sums[i] = Fma(a, load(kSideB, tile.vectors[i / parts_], 0), tile.sums[i]);
    }
  }

  Simd Load(Side side, const Scalar& base, int64_t start) const {
    std::vector<int64_t> offsets = lanes_[side];
    if (std::ranges::all_of(offsets, std::logical_not())) return arrays_[side](base + start);
    if (std::ranges::equal(offsets, std::views::iota(0, width_)))
      return arrays_[side](Lanes(base + start, width_));

    for (int64_t& offset : offsets) offset += start;
    const int64_t widest = value::NativeLanes(real_);
    const IndexRange safe = safe_[side];
    Simd result;
    for (const int64_t low : WindowsOver(offsets, widest)) {
      int64_t span = 1;
      for (const int64_t offset : offsets)
        span = std::max(span, offset < low + widest ? offset - low + 1 : 0);
      // A load of a whole register is the cheapest.
      const int64_t size =
          std::min(static_cast<int64_t>(std::bit_ceil<uint64_t>(span)), safe.end - safe.begin);
      const int64_t first = std::min(low, safe.end - size);
      std::vector<int> picks(width_);
      std::vector<int> merged(width_);
      for (int lane = 0; lane < width_; ++lane) {
        const bool here = offsets[lane] >= low && offsets[lane] < low + span;
        picks[lane] = here ? static_cast<int>(offsets[lane] - first) : 0;
        merged[lane] = here ? lane : width_ + lane;
      }
      const Simd window = arrays_[side](Lanes(base + first, static_cast<int>(size)));
      result = Shuffle(Shuffle(window, window, picks), result, merged);
    }
    return result;
  }

  // As Finisher::Join does.
  Simd Join(const Simd& by_real, const Simd& by_imag) const {
    std::vector<int> crossed(width_);
    for (int lane = 0; lane < width_; ++lane) crossed[lane] = lane ^ 1;
    const Simd odd = (value::LaneNumbers(width_) & 1) != 0;
    const auto signs = [&](int even_sign, int odd_sign) {
      return Cast(Select(odd, odd_sign, even_sign), real_);
    };
    const int a = plan_.conjugate[kSideA] ? -1 : 1;
    const int b = plan_.conjugate[kSideB] ? -1 : 1;
    return Fma(Shuffle(by_imag, by_imag, crossed), signs(-a * b, a), by_real * signs(1, b));
  }

  // The sums go through memory, so that a long list of maps is written once and not for each
  // vector.
  void SumAndMap(Tile& tile) const {
    const bool is_long = nest_.CountOf(Role::kDepth) > kTermsInBlock;
    const value::Value totals =
        value::Allocate(is_long ? TotalType(real_) : real_, {std::ssize(tile.sums), width_},
                        is_long ? value::Fill::kZeros : value::Fill::kNone);
    const Lanes all(0, width_);
    const SumBlocks blocks{kTermsInBlock, [&] {
                             for (size_t i = 0; i < tile.sums.size(); ++i) {
                               totals(i, all) = totals(i, all) + Cast(tile.sums[i], totals.Type());
                               tile.sums[i] = Splat(value::Cast(0, real_), width_);
                             }
                           }};
    Sum(tile, {int64_t{0}, int64_t{0}, int64_t{0}}, plan_.summed.size(), blocks);
    for (size_t i = 0; i < tile.sums.size() && !is_long; ++i) totals(i, all) = tile.sums[i];

    const Dimension& lanes = plan_.dimensions[plan_.lane_dimension];
    Point point(nest_, arrays_, lanes.axes[0]);
    point.width = width_;
    EachRow(tile, point, 0, int64_t{0}, [&](const Scalar& row) {
      const bool is_short = nest_.formulas.size() <= kMostUnrolledFormulas;
      const Range vectors =
          Range(lanes.vectors).Unroll(is_short ? static_cast<int>(lanes.vectors) : 1);
      value::For(vectors, [&](const Scalar& vector) {
        const Scalar start = vector * lanes.lanes;
        point.MoveTo(lanes.axes[0], tile.firsts[plan_.lane_dimension] +
                                        (lanes.size() == lanes.vectors * lanes.lanes
                                             ? start
                                             : Min(start, lanes.extent - lanes.lanes)));
        Known known(nest_.formulas.size());
        known[0].emplace(
            Cast(Scalar(totals(row + vector * StepOf(plan_.lane_dimension), all)), real_));
        for (int i = 0; i < std::ssize(known); ++i) {
          if (nest_.formulas[i].stored_in >= 0) point.Store(i, known);
        }
      });
    });
  }

  // Between a tile's vectors that are neighbours along a dimension.
  int64_t StepOf(size_t dimension) const {
    return dimension == 0 ? 1 : StepOf(dimension - 1) * plan_.dimensions[dimension - 1].vectors;
  }

  // Moves `point` through the dimensions without lanes. `body` gets the row's first vector.
  void EachRow(const Tile& tile, Point& point, size_t i, const Scalar& vector,
               const std::function<void(const Scalar&)>& body) const {
    if (i == plan_.dimensions.size()) return body(vector);
    if (i == plan_.lane_dimension) return EachRow(tile, point, i + 1, vector, body);
    const auto at = [&](const Scalar& row) {
      point.MoveTo(plan_.dimensions[i].axes, tile.firsts[i] + row);
      EachRow(tile, point, i + 1, vector + row * StepOf(i), body);
    };
    if (plan_.dimensions[i].vectors == 1) return at(int64_t{0});
    value::For(Range(plan_.dimensions[i].vectors).Unroll(1), at);
  }

  const TilePlan& plan_;
  const Nest& nest_;
  std::span<const value::Value> arrays_;
  int parts_;
  int width_;
  DType real_;
  std::array<std::vector<int64_t>, 2> lanes_;  // The offsets in a vector of A, and of B.
  std::array<IndexRange, 2> safe_ = {};
};

}  // namespace

TileParameters ParametersOf(const TilePlan& plan) {
  const DType real = RealPartOf(plan.nest.arrays[0].dtype);
  TileParameters parameters;
  for (int array = 0; array < std::ssize(plan.nest.arrays); ++array) {
    const bool is_flat = array < FlatArrays(plan);
    const IndexRange reach = is_flat ? ReachOf(plan, array) : IndexRange();
    parameters.list.push_back(is_flat ? value::Parameter{"tensor", real, reach.end - reach.begin}
                                      : ParameterOf(plan.nest, array));
    parameters.shifts.push_back(reach.begin * ElementSize(real));
  }
  parameters.list.push_back({"units", DType::kInt64, 2});
  return parameters;
}

void WriteTiles(const TilePlan& plan, std::span<const value::Value> arguments) {
  const Writer writer(plan, arguments);
  value::For(Range(arguments.back()(0), arguments.back()(1)).Unroll(1),
             [&](const Scalar& unit) { writer.Unit(unit); });
}

}  // namespace einloom
