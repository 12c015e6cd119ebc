#include "engine/steps/tile_writer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <ranges>
#include <tuple>
#include <utility>

#include "engine/steps/point.h"
#include "engine/steps/shuffles.h"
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
// The logarithm of the tiles that share the prefetching of the next panel. One tile would ask
// faster than memory can give.
constexpr int kTilesToPrefetch = 2;
constexpr int64_t kStreamBytesAhead = 512;
// The maps after a product are written for each vector only if they are no more than these.
constexpr size_t kMostUnrolledFormulas = 6;

// The operands, and a bare product's result, are vectors of reals from their lowest address to
// their highest. Offsets and strides in this file count those reals.
int FlatArrays(const TilePlan& plan) { return plan.is_bare ? 3 : 2; }
int PartsOf(const TilePlan& plan) { return IsComplex(plan.nest.arrays[0].dtype) ? 2 : 1; }

struct Reach {
  Size begin;
  Size end;

  void Extend(const Size& far) { (far < 0 ? begin : end) += far; }
};

Reach ReachOf(const TilePlan& plan, int array) {
  if (array == plan.packed) {
    const Size panels = plan.dimensions[plan.lane_dimension].tiles() * plan.panels_in_tile;
    return {0, plan.nest.CountOf(Role::kBatch) * panels * plan.panel_elements};
  }
  Reach reach{0, PartsOf(plan)};
  for (const Nest::Axis& axis : plan.nest.axes)
    reach.Extend(axis.strides[array] * (axis.extent - 1) * PartsOf(plan));
  return reach;
}

ArrayLayout LayoutOf(const TilePlan& plan, int array) {
  if (array >= FlatArrays(plan)) return LayoutOf(plan.nest, array);
  const Reach reach = ReachOf(plan, array);
  return {{reach.end - reach.begin}, {1}};
}

class Writer {
 public:
  Writer(const TilePlan& plan, std::span<const value::Value> arrays, KernelSizes& sizes)
      : plan_(plan),
        nest_(plan.nest),
        arrays_(arrays),
        sizes_(sizes),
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
    Scalar rest = unit;
    for (const TilePlan::Loop& loop : plan_.outer)
      tiles[loop.dimension] = sizes_.TakeDigit(rest, loop.count) * loop.tiles;
    Tiles(tiles, plan_.inner.size());
  }

 private:
  // One of a tile's vectors is a fixed way from a base. A tile has one base, unless only running
  // can find the vectors along some dimensions.
  struct Vector {
    std::array<size_t, 3> base = {};
    PerSide<int64_t> offset = {};
  };

  struct Tile {
    value::Index firsts;  // Along each dimension.
    std::vector<Position> bases;
    std::vector<Vector> vectors = {{}};
    std::vector<Simd> sums;  // For each vector, by the real parts of A and by the imaginary ones.
    std::optional<Scalar> lanes;  // If there may be fewer than a vector has.
    std::optional<Scalar> ahead;  // Where it starts to prefetch the packed operand.
  };

  Size StrideOf(int axis, Side side) const {
    return side < FlatArrays(plan_) ? nest_.axes[axis].strides[side] * parts_ : Size(0);
  }

  bool HasBases(const Dimension& dimension) const {
    const auto is_open = [&](Side side) { return !StrideOf(dimension.axes[0], side).IsFixed(); };
    return dimension.vectors > 1 && (dimension.axes.size() > 1 || !dimension.extent.IsFixed() ||
                                     std::ranges::any_of(kSides, is_open));
  }

  // Where one of the vectors of a tile that has this first element starts.
  Scalar StartOf(const Dimension& dimension, const Scalar& first, const Scalar& vector) const {
    const Scalar start = vector * dimension.lanes;
    if (dimension.lanes * dimension.vectors == 1) return first;
    if (!dimension.extent.IsFixed())
      return Min(first + start, Max(sizes_(dimension.extent) - dimension.lanes, 0));
    if (dimension.size() == dimension.vectors * dimension.lanes) return first + start;
    return first + Min(start, dimension.extent.example() - dimension.lanes);
  }

  // Of the lanes that there are, if those may be fewer than a vector has.
  std::optional<Scalar> CountOfLanes() const {
    const Size extent = plan_.dimensions[plan_.lane_dimension].extent;
    if (plan_.is_bare || extent.IsFixed()) return std::nullopt;
    return sizes_(extent);
  }

  bool IsPanel(size_t dimension, Side side) const {
    return side == plan_.packed && dimension == plan_.lane_dimension;
  }

  // All that lies between two of the numbers that one base leads to in one round of the loops.
  IndexRange SafeReach(Side side) const {
    Reach reach{0, parts_};
    for (size_t i = 0; i < plan_.dimensions.size(); ++i) {
      const Dimension& dimension = plan_.dimensions[i];
      const int64_t size =
          IsPanel(i, side) ? dimension.lanes * dimension.vectors : dimension.size();
      if (dimension.axes.size() == 1 && dimension.extent.IsFixed() && size > 1 &&
          !HasBases(dimension))
        reach.Extend(StrideOf(dimension.axes[0], side) * (size - 1));
    }
    for (const int axis : std::span(plan_.summed).first(plan_.written_out))
      reach.Extend(StrideOf(axis, side) * (nest_.axes[axis].extent - 1));
    return {reach.begin, reach.end};
  }

  Position Moved(const Position& at, int axis, const Scalar& index) const {
    const auto moved = [&](Side side) { return at[side] + index * sizes_(StrideOf(axis, side)); };
    return {moved(kSideA), moved(kSideB), moved(kSideC)};
  }

  Position MovedAlong(Position at, const Dimension& dimension, const Scalar& position) const {
    Point point(nest_, arrays_, sizes_, 0);
    point.MoveTo(dimension.axes, position);
    for (const int axis : dimension.axes) at = Moved(at, axis, point.IndexOf(axis));
    return at;
  }

  void Tiles(const value::Index& tiles, size_t loops) const {
    if (loops > 0) {
      const TilePlan::Loop& loop = plan_.inner[loops - 1];
      const Size all = plan_.dimensions[loop.dimension].tiles();
      const Scalar& first = tiles[loop.dimension];
      const Range range = Exactly(all, loop.count)
                              ? Range(sizes_(loop.count))
                              : Range(Min(sizes_(all) - first, sizes_(loop.count)));
      return value::For(range.Unroll(1), [&](const Scalar& i) {
        value::Index moved = tiles;
        moved[loop.dimension] += i;
        Tiles(moved, loops - 1);
      });
    }

    Tile tile = TileAt(tiles);
    if (plan_.prefetches) {
      const Scalar share = tiles[plan_.inner[0].dimension] & ((1 << kTilesToPrefetch) - 1);
      tile.ahead.emplace(tile.bases[0][plan_.packed] + plan_.panel_elements +
                         share * (plan_.panel_elements >> kTilesToPrefetch));
    }
    if (!plan_.is_bare) return SumAndMap(tile);
    SumAll(tile, {});
    for (size_t v = 0; v < tile.vectors.size(); ++v) {
      const auto& [base, offset] = tile.vectors[v];
      arrays_[kSideC](Lanes(tile.bases[base[kSideC]][kSideC] + offset[kSideC], width_)) =
          parts_ == 1
              ? tile.sums[v]
              : JoinComplex(tile.sums[2 * v], tile.sums[2 * v + 1], plan_.conjugate, plan_.fuses);
    }
  }

  Tile TileAt(const value::Index& tiles) const {
    Tile tile;
    const auto origin = [&](Side side) {
      return sizes_(side < FlatArrays(plan_) ? -ReachOf(plan_, side).begin : Size(0));
    };
    Position at = {origin(kSideA), origin(kSideB), origin(kSideC)};
    size_t bases = 1;
    for (size_t i = 0; i < tiles.size(); ++i) {
      const Dimension& dimension = plan_.dimensions[i];
      const Scalar first = tiles[i] * dimension.size();
      const Size last = dimension.extent - dimension.size();
      const bool steps_back = last.IsFixed() && last % dimension.size() != 0;
      tile.firsts.push_back(steps_back ? Min(first, last.example()) : first);
      if (!HasBases(dimension)) {
        const Position moved =
            MovedAlong(at, dimension, StartOf(dimension, tile.firsts[i], int64_t{0}));
        for (const Side side : kSides) {
          at[side] = IsPanel(i, side)
                         ? at[side] + tiles[i] * (plan_.panels_in_tile * plan_.panel_elements)
                         : moved[side];
        }
      }

      const size_t inner = tile.vectors.size();
      for (size_t made = inner; made < inner * dimension.vectors; ++made) {
        const auto number = static_cast<int64_t>(made / inner);
        Vector vector = tile.vectors[made % inner];
        for (const Side side : kSides) {
          const auto moves = [&](int axis) { return !Same(StrideOf(axis, side), 0); };
          if (HasBases(dimension)) {
            vector.base[side] += std::ranges::any_of(dimension.axes, moves) ? number * bases : 0;
          } else if (IsPanel(i, side)) {
            const int64_t across = dimension.vectors / plan_.panels_in_tile;
            vector.offset[side] +=
                number / across * plan_.panel_elements + number % across * dimension.lanes;
          } else {
            vector.offset[side] += StrideOf(dimension.axes[0], side) * dimension.StartOf(number);
          }
        }
        tile.vectors.push_back(vector);
      }
      if (HasBases(dimension)) bases *= dimension.vectors;
    }

    tile.bases = {at};
    for (size_t i = 0; i < tiles.size(); ++i) {
      const Dimension& dimension = plan_.dimensions[i];
      if (!HasBases(dimension)) continue;
      const std::vector<Position> before = std::exchange(tile.bases, {});
      for (int64_t vector = 0; vector < dimension.vectors; ++vector) {
        for (const Position& base : before)
          tile.bases.push_back(
              MovedAlong(base, dimension, StartOf(dimension, tile.firsts[i], vector)));
      }
    }
    return tile;
  }

  void SumAll(Tile& tile, const SumBlocks& blocks) const {
    tile.sums.assign(tile.vectors.size() * parts_, Splat(value::Cast(0, real_), width_));
    Sum(tile, {int64_t{0}, int64_t{0}, int64_t{0}}, plan_.summed.size(), blocks);
  }

  // Over the first so many of the summed axes. `at` is from the tile's bases.
  void Sum(Tile& tile, const Position& at, size_t axes, const SumBlocks& blocks) const {
    if (axes == plan_.written_out) return WriteOut(tile, at, {}, axes);
    Size inner = 1;
    for (const int axis : std::span(plan_.summed).first(axes - 1)) inner *= nest_.axes[axis].extent;
    const int axis = plan_.summed[axes - 1];
    blocks.For(nest_.axes[axis].extent, inner, axes == 1 ? plan_.unroll : 1, sizes_,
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
    if (tile.ahead) {
      value::internal::Prefetch(arrays_[plan_.packed],
                                *tile.ahead + (at[plan_.packed] >> kTilesToPrefetch));
    }
    for (int64_t panel = 0; plan_.streams && panel < plan_.panels_in_tile; ++panel) {
      const int64_t ahead = panel * plan_.panel_elements + kStreamBytesAhead / ElementSize(real_);
      value::internal::Prefetch(arrays_[plan_.packed],
                                tile.bases[0][plan_.packed] + at[plan_.packed] + ahead);
    }
    // Each load comes as late as it can, which keeps the fewest registers busy.
    std::map<std::tuple<Side, size_t, int64_t>, Simd> loaded;
    const auto load = [&](Side side, const Vector& vector, size_t part) -> const Simd& {
      const int64_t start = offset[side] + vector.offset[side] + static_cast<int64_t>(part);
      const std::tuple key(side, vector.base[side], start);
      if (!loaded.contains(key))
        loaded.emplace(
            key, Load(side, tile.bases[vector.base[side]][side] + at[side], start, tile.lanes));
      return loaded.at(key);
    };
    for (size_t i = 0; i < tile.sums.size(); ++i) {
      const Simd& a = load(kSideA, tile.vectors[i / parts_], i % parts_);
      const Simd& b = load(kSideB, tile.vectors[i / parts_], 0);
      tile.sums[i] =
          plan_.fuses ? value::internal::Apply(nest_.formulas[0].multiply_add, {a, b, tile.sums[i]})
                      : a * b + tile.sums[i];
    }
  }

  Simd Load(Side side, const Scalar& base, int64_t start,
            const std::optional<Scalar>& count) const {
    std::vector<int64_t> offsets = lanes_[side];
    if (std::ranges::all_of(offsets, std::logical_not())) return arrays_[side](base + start);
    if (std::ranges::equal(offsets, std::views::iota(0, width_))) {
      return arrays_[side](count ? Lanes(base + start, width_, *count)
                                 : Lanes(base + start, width_));
    }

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

  // Of the tile's first so many rows. `totals` are wider than the sums if those go by blocks.
  void SumInto(const value::Value& totals, Tile tile, int64_t rows) const {
    const size_t down = 1 - plan_.lane_dimension;
    std::vector<int64_t> places;
    for (int64_t i = 0; const Vector& vector : std::exchange(tile.vectors, {})) {
      if (i / StepOf(down) % plan_.dimensions[down].vectors < rows) {
        places.push_back(i);
        tile.vectors.push_back(vector);
      }
      ++i;
    }
    const Lanes all(0, width_);
    const auto end_block = [&] {
      for (size_t i = 0; i < places.size(); ++i) {
        totals(places[i], all) = totals(places[i], all) + Cast(tile.sums[i], totals.Type());
        tile.sums[i] = Splat(value::Cast(0, real_), width_);
      }
    };
    if (IsLong()) return SumAll(tile, {kTermsInBlock, end_block});
    SumAll(tile, {});
    for (size_t i = 0; i < places.size(); ++i) totals(places[i], all) = tile.sums[i];
  }

  bool IsLong() const {
    const Size depth = nest_.CountOf(Role::kDepth);
    return KindOf(real_) == DTypeKind::kFloat && (!depth.IsFixed() || depth > kTermsInBlock);
  }

  // The sums go through memory, so that a long list of maps is written once and not for each
  // vector.
  void SumAndMap(const Tile& tile) const {
    const value::Value totals =
        value::Allocate(IsLong() ? TotalType(real_) : real_, {std::ssize(tile.vectors), width_},
                        IsLong() ? value::Fill::kZeros : value::Fill::kNone);
    const Lanes all(0, width_);
    const Dimension& rows = plan_.dimensions[1 - plan_.lane_dimension];
    const auto whole = [&] { SumInto(totals, tile, rows.vectors); };
    if (const std::optional<Scalar> count = CountOfLanes()) {
      value::If(*count >= width_, whole).Else([&] {
        Tile masked = tile;
        masked.lanes.emplace(*count);
        SumInto(totals, std::move(masked), rows.vectors);
      });
    } else if (plan_.halves) {
      const Scalar left = sizes_(rows.extent) - tile.firsts[1 - plan_.lane_dimension];
      value::If(left > rows.vectors / 2, whole).Else([&] {
        SumInto(totals, tile, rows.vectors / 2);
      });
    } else {
      whole();
    }

    const Dimension& lanes = plan_.dimensions[plan_.lane_dimension];
    Point point(nest_, arrays_, sizes_, lanes.axes[0]);
    // Two vectors at a time hide the latency of a long function.
    const bool is_whole = lanes.extent.IsFixed() && lanes.size() == lanes.vectors * lanes.lanes;
    const int together = is_whole && lanes.vectors % 2 == 0 ? 2 : 1;
    point.width = together * width_;
    std::vector<int> both(point.width);
    std::iota(both.begin(), both.end(), 0);
    if (const std::optional<Scalar> count = CountOfLanes()) point.count.emplace(*count);
    EachRow(tile, point, 0, int64_t{0}, [&](const Scalar& row) {
      const bool is_short = nest_.formulas.size() <= kMostUnrolledFormulas;
      const Range vectors = Range(0, lanes.vectors, together)
                                .Unroll(is_short ? static_cast<int>(lanes.vectors) / together : 1);
      value::For(vectors, [&](const Scalar& vector) {
        point.MoveTo(lanes.axes[0], StartOf(lanes, tile.firsts[plan_.lane_dimension], vector));
        const auto sums = [&](int next) {
          return Cast(Scalar(totals(row + (vector + next) * StepOf(plan_.lane_dimension), all)),
                      real_);
        };
        Known known(nest_.formulas.size());
        known[0].emplace(together == 1 ? sums(0) : Shuffle(sums(0), sums(1), both));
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
    const Dimension& rows = plan_.dimensions[i];
    if (rows.vectors == 1) return at(int64_t{0});
    const Range all = rows.extent.IsFixed()
                          ? Range(rows.vectors)
                          : Range(Min(sizes_(rows.extent) - tile.firsts[i], rows.vectors));
    value::For(all.Unroll(1), at);
  }

  const TilePlan& plan_;
  const Nest& nest_;
  std::span<const value::Value> arrays_;
  KernelSizes& sizes_;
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
    const auto [shape, strides] = LayoutOf(plan, array);
    parameters.list.push_back(
        KernelSizes::ParameterOf(is_flat ? "tensor" : "array",
                                 is_flat ? real : plan.nest.arrays[array].dtype, shape, strides));
    parameters.shifts.push_back(is_flat ? ReachOf(plan, array).begin * ElementSize(real) : Size(0));
  }
  parameters.list.push_back({"units", DType::kInt64, 2});
  return parameters;
}

void WriteTiles(const TilePlan& plan, std::span<const value::Value> arguments, KernelSizes& sizes) {
  std::vector<value::Value> views;
  for (int array = 0; array < std::ssize(plan.nest.arrays); ++array) {
    const auto [shape, strides] = LayoutOf(plan, array);
    views.push_back(sizes.Open(arguments[array], shape, strides));
  }
  const Writer writer(plan, views, sizes);
  value::For(Range(arguments.back()(0), arguments.back()(1)).Unroll(1),
             [&](const Scalar& unit) { writer.Unit(unit); });
}

}  // namespace einloom
