#include "engine/steps/blocked_writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <functional>
#include <span>
#include <utility>

#include "engine/core/memory_pool.h"
#include "engine/steps/kernel_sizes.h"
#include "engine/steps/shuffles.h"
#include "engine/value/control_flow.h"
#include "engine/value/simd.h"

namespace einloom {
namespace {

using value::For;
using value::If;
using value::Index;
using value::Lanes;
using value::Range;
using value::Scalar;
using value::Simd;
using value::Value;
using Edge = BlockedPlan::Edge;
using Packing = BlockedPlan::Packing;
using AxisList = std::span<const int>;

constexpr int64_t kZero = 0;
constexpr int64_t kOne = 1;
constexpr int kUnrolledTerms = 4;

enum ScratchArray : uint8_t { kTables, kPanels, kTotals, kScratchArrays };

// Where things are in one task's part of each scratch array. Offsets in this file count reals.
struct Scratch {
  struct OfEdge {
    int64_t in_operand = 0;  // The table of its elements' offsets.
    int64_t in_result = 0;
    int64_t terms = 0;  // The table of the terms' offsets in its operand.
    int64_t panels = 0;
  };

  explicit Scratch(const BlockedPlan& plan) {
    rows = Add(plan, plan.rows);
    columns = Add(plan, plan.columns);
    for (const BlockedPlan::Lines& own : plan.lines) lines.push_back(Take(kTables, own.most));
    tile_reals =
        (plan.lanewise ? plan.rows.strips : plan.rows.lanes) * plan.columns.size() * plan.parts();
    tile = Take(kPanels, tile_reals);
    const int64_t tiles = plan.group * plan.rows.most_tiles * plan.columns.most_tiles;
    Take(kTotals, plan.cuts_sum ? tiles * tile_reals : 1);
  }

  // A panel has room for one more term, so that panels don't start in the same set of a cache.
  OfEdge Add(const BlockedPlan& plan, const Edge& edge) {
    const int64_t elements = edge.most_tiles * edge.size();
    const int64_t packed = elements * (plan.most_terms + 1) * plan.parts();
    return {Take(kTables, elements), Take(kTables, elements), Take(kTables, plan.most_terms),
            Take(kPanels, edge.packing == Packing::kNone ? 0 : packed)};
  }

  int64_t Take(ScratchArray array, int64_t count) {
    return std::exchange(sizes[array], sizes[array] + RoundUp(count, kCacheLineBytes));
  }

  std::array<int64_t, kScratchArrays> sizes = {};
  OfEdge rows;
  OfEdge columns;
  std::vector<int64_t> lines;  // For each array, the table of its block's cache lines.
  int64_t tile = 0;            // Where sums wait to be scattered.
  int64_t tile_reals = 0;
};

// An array is a vector of reals from its lowest address to its highest.
struct Reach {
  Size begin;
  Size end;
};

Reach ReachOf(const BlockedPlan& plan, int array) {
  Reach reach{0, plan.parts()};
  for (const Nest::Axis& axis : plan.nest.axes) {
    const Size& stride = axis.strides[array];
    (stride < 0 ? reach.begin : reach.end) += stride * (axis.extent - 1) * plan.parts();
  }
  return reach;
}

Scalar Ceiling(const Scalar& dividend, const Scalar& divisor) {
  return (dividend + divisor - 1) / divisor;
}

Range Rolled(const Scalar& count) { return Range(count).Unroll(1); }

Scalar ProductOf(AxisList axes, const Index& counts) {
  Scalar product = kOne;
  for (const int axis : axes) product *= counts[axis];
  return product;
}

// The digits of a number that is less than the product of their bases.
void EachDigit(AxisList axes, const Index& bases, Scalar number,
               const std::function<void(int, const Scalar&)>& visit) {
  for (const int axis : axes) {
    const Scalar& base = bases[axis];
    if (axis == axes.back()) return visit(axis, number);
    // Unsigned division by a constant is the cheaper.
    const DType dtype = base.IsConstant() ? DType::kUint64 : DType::kInt64;
    const Scalar rest = value::Cast<int64_t>(Cast(number, dtype) / Cast(base, dtype));
    visit(axis, number - rest * base);
    number = rest;
  }
}

// What all tasks know: how each axis is cut, for the sizes of this run.
struct Cuts {
  Cuts(const BlockedPlan& plan, KernelSizes& sizes) : strides(plan.nest.arrays.size()) {
    for (int axis = 0; axis < std::ssize(plan.blocks); ++axis) {
      const Nest::Axis& own = plan.nest.axes[axis];
      const int64_t most = plan.blocks[axis];
      extents.push_back(sizes(own.extent));
      counts.push_back(Ceiling(extents.back(), most));
      int64_t unit = 1;
      for (const Edge* edge : {&plan.rows, &plan.columns}) {
        if (!edge->axes.empty() && edge->axes[0] == axis) unit = edge->size();
        if (edge->dense_axis == axis) unit = edge->lanes;
      }
      const Scalar even = Ceiling(Ceiling(extents.back(), Max(counts.back(), 1)), unit) * unit;
      blocks.push_back(own.extent.IsFixed() ? Scalar(most)
                                            : Min(Min(even, most), Max(extents.back(), 1)));
      for (size_t array = 0; array < strides.size(); ++array)
        strides[array].push_back(sizes(own.strides[array]) * plan.parts());
    }
    for (int array = 0; array <= plan.result(); ++array) {
      const Reach reach = ReachOf(plan, array);
      origins.push_back(sizes(-reach.begin));
      const int64_t size = ElementSize(RealPartOf(plan.nest.arrays[array].dtype));
      is_far.push_back(sizes(reach.end - reach.begin) > plan.near_bytes / size);
    }
  }

  Index extents;               // These three are by axis.
  Index counts;                // Of blocks.
  Index blocks;                // Their extents.
  std::vector<Index> strides;  // These three are by array.
  Index origins;
  Index is_far;
};

// One task, with its part of the scratch arrays.
class Task {
 public:
  Task(const BlockedPlan& plan, const Cuts& cuts, const Scratch& scratch,
       std::span<const Value> arrays, const Scalar& number)
      : plan_(plan),
        cuts_(cuts),
        scratch_(scratch),
        arrays_(arrays.subspan(kScratchArrays)),
        tables_(arrays[kTables].SliceAlong(0, number)),
        panels_(arrays[kPanels].SliceAlong(0, number)),
        totals_(arrays[kTotals].SliceAlong(0, number)),
        parts_(plan.parts()),
        width_(static_cast<int>(plan.columns.lanes * parts_)),
        height_(plan.lanewise ? plan.rows.strips : plan.rows.lanes),
        rows_(SideOf(plan.rows, scratch.rows)),
        columns_(SideOf(plan.columns, scratch.columns)),
        sum_blocks_(ProductOf(plan.summed, cuts.counts)) {}

  // Computes these blocks of the result.
  void Run(const Scalar& begin, const Scalar& end) {
    if (rows_.edge.array >= 0) FillEdge(rows_);
    FillEdge(columns_);
    for (int array = 0; array <= plan_.result(); ++array)
      lines_.push_back(FillLines(array, (end - begin) * sum_blocks_ > 1));
    if (!plan_.cuts_sum) FillTerms(cuts_.blocks);
    Scalar filled = -kOne;
    Index packed = {-kOne, -kOne};  // The origins of the blocks that are in the panels.
    For(Range(begin, end, plan_.group).Unroll(1), [&](const Scalar& first) {
      const Scalar last = Min(first + plan_.group, end);
      For(Rolled(sum_blocks_), [&](const Scalar& part) {
        const Index terms = TermsOf(part);
        if (plan_.cuts_sum) {
          RefillTerms(terms, filled);
          for (Scalar& origin : packed) origin = -kOne;
        }
        For(Range(first, last).Unroll(1), [&](const Scalar& kept) {
          const Scalar ends_group = kept + 1 == last;
          const Scalar ends_sum = part + 1 == sum_blocks_;
          const Scalar next_part = Select(ends_group, Select(ends_sum, kZero, part + 1), part);
          const Scalar next = Select(ends_group && !ends_sum, first, kept + 1);
          RunBlock({OriginsOf(kept, part), terms, part, kept - first},
                   {OriginsOf(next, next_part), next < end, next_part + 1 == sum_blocks_}, packed);
        });
      });
    });
  }

 private:
  // An edge, with its counts in a block.
  struct Side {
    const Edge& edge;
    const Scratch::OfEdge& at;
    Scalar run;
    Scalar strips_in_run;
    Scalar strips;
    Scalar tiles;
    Scalar panel;  // From one to the next.
  };

  struct Block {
    Index origins;  // In each array.
    Index terms;    // Its extent along each summed axis.
    Scalar part;    // Which block of the sum it is.
    Scalar place;   // Within its group.
  };

  struct Next {
    Index origins;
    Scalar exists;
    Scalar ends_sum;
  };

  // For each array, what to prefetch of the next block, in all and in each turn.
  struct Lookahead {
    Index origins;
    Index lines;
    Index shares;
  };

  Side SideOf(const Edge& edge, const Scratch::OfEdge& at) const {
    const AxisList axes = edge.axes;
    const Scalar run = ProductOf(axes.first(edge.run_axes), cuts_.blocks);
    const Scalar strips_in_run = Ceiling(run, edge.lanes);
    const Scalar strips = strips_in_run * ProductOf(axes.subspan(edge.run_axes), cuts_.blocks);
    const Scalar terms = plan_.summed.empty() ? kOne : ProductOf(plan_.summed, cuts_.blocks) + 1;
    return {edge,
            at,
            run,
            strips_in_run,
            strips,
            Ceiling(strips, edge.strips),
            terms * (edge.size() * parts_)};
  }

  Scalar OffsetOf(int array, AxisList axes, const Index& bases, const Scalar& number) const {
    Scalar offset = kZero;
    EachDigit(axes, bases, number,
              [&](int axis, const Scalar& digit) { offset += digit * cuts_.strides[array][axis]; });
    return offset;
  }

  // The strips that fill up the last tile repeat the last true one.
  void FillEdge(const Side& side) const {
    const Edge& edge = side.edge;
    const AxisList inner = AxisList(edge.axes).first(edge.run_axes);
    const AxisList outer = AxisList(edge.axes).subspan(edge.run_axes);
    For(Rolled(side.tiles * edge.strips), [&](const Scalar& strip) {
      const Scalar own = Min(strip, side.strips - 1);
      const Scalar run = outer.empty() ? Scalar(kZero) : own / side.strips_in_run;
      const Scalar start =
          Max(Min((own - run * side.strips_in_run) * edge.lanes, side.run - edge.lanes), 0);
      const Scalar in_operand = OffsetOf(edge.array, outer, cuts_.blocks, run);
      const Scalar in_result = OffsetOf(plan_.result(), outer, cuts_.blocks, run);
      For(Rolled(edge.lanes), [&](const Scalar& lane) {
        const Scalar index = Min(start + lane, side.run - 1);
        const Scalar entry = strip * edge.lanes + lane;
        tables_(side.at.in_operand + entry) =
            in_operand + OffsetOf(edge.array, inner, cuts_.blocks, index);
        tables_(side.at.in_result + entry) =
            in_result + OffsetOf(plan_.result(), inner, cuts_.blocks, index);
      });
    });
  }

  // Returns how many there are to prefetch. A run may end in one more line than it would fill.
  Scalar FillLines(int array, const Scalar& has_next) const {
    const BlockedPlan::Lines& lines = plan_.lines[array];
    if (!Prefetches(array)) return kZero;
    const AxisList outer = AxisList(lines.axes).subspan(lines.run_axes);
    const int64_t line = kCacheLineBytes / ElementSize(arrays_[array].Type());
    const Scalar run = ProductOf(AxisList(lines.axes).first(lines.run_axes), cuts_.blocks) * parts_;
    const Scalar each = Ceiling(run, line) + 1;
    const Scalar runs =
        Select(has_next && cuts_.is_far[array], ProductOf(outer, cuts_.blocks), kZero);
    For(Rolled(runs), [&](const Scalar& number) {
      const Scalar start = OffsetOf(array, outer, cuts_.blocks, number);
      For(Rolled(each), [&](const Scalar& i) {
        tables_(scratch_.lines[array] + number * each + i) = start + Min(i * line, run - 1);
      });
    });
    return runs * each;
  }

  bool Prefetches(int array) const {
    const Scalar& is_far = cuts_.is_far[array];
    return plan_.lines[array].most > 0 && (!is_far.IsConstant() || is_far.Get<bool>());
  }

  // A single summed axis needs no table.
  void FillTerms(const Index& terms) const {
    if (plan_.summed.size() < 2) return;
    For(Rolled(ProductOf(plan_.summed, terms)), [&](const Scalar& term) {
      for (const Side* side : {&rows_, &columns_})
        tables_(side->at.terms + term) = OffsetOf(side->edge.array, plan_.summed, terms, term);
    });
  }

  // `filled` tells the shape of the block that the tables are for.
  void RefillTerms(const Index& terms, Scalar& filled) const {
    if (plan_.summed.size() < 2) return;
    Scalar shape = kZero;
    for (const int axis : plan_.summed) shape = shape * plan_.blocks[axis] + terms[axis] - 1;
    If(shape != filled, [&] {
      FillTerms(terms);
      filled = shape;
    });
  }

  Scalar TermOffset(const Side& side, const Scalar& term) const {
    if (plan_.summed.size() > 1) return tables_(side.at.terms + term);
    return plan_.summed.empty() ? kZero : term * cuts_.strides[side.edge.array][plan_.summed[0]];
  }

  Index TermsOf(const Scalar& part) const {
    Index terms = cuts_.blocks;
    EachDigit(plan_.summed, cuts_.counts, part, [&](int axis, const Scalar& digit) {
      if (!Exactly(plan_.nest.axes[axis].extent, plan_.blocks[axis]) ||
          !plan_.nest.axes[axis].extent.IsFixed())
        terms[axis] = Min(cuts_.blocks[axis], cuts_.extents[axis] - digit * cuts_.blocks[axis]);
    });
    return terms;
  }

  Index OriginsOf(const Scalar& kept, const Scalar& part) const {
    Index origins = cuts_.origins;
    const auto move = [&](int axis, const Scalar& index) {
      for (size_t array = 0; array < origins.size(); ++array)
        origins[array] += index * cuts_.strides[array][axis];
    };
    EachDigit(plan_.loops, cuts_.counts, kept, [&](int axis, const Scalar& digit) {
      move(axis, Min(digit * cuts_.blocks[axis], cuts_.extents[axis] - cuts_.blocks[axis]));
    });
    EachDigit(plan_.summed, cuts_.counts, part,
              [&](int axis, const Scalar& digit) { move(axis, digit * cuts_.blocks[axis]); });
    return origins;
  }

  // Of one term of a strip, in the panels.
  Scalar PlaceOf(const Side& side, const Scalar& strip, const Scalar& term) const {
    const Edge& edge = side.edge;
    const Scalar tile =
        value::Cast<int64_t>(value::Cast<uint64_t>(strip) / static_cast<uint64_t>(edge.strips));
    return side.at.panels + tile * side.panel +
           (term * edge.size() + (strip - tile * edge.strips) * edge.lanes) * parts_;
  }

  Simd Read(const Side& side, const Scalar& offset, int64_t elements) const {
    const Lanes lanes(offset, static_cast<int>(elements * parts_));
    return Cast(Scalar(arrays_[side.edge.array](lanes)), plan_.sum);
  }

  void Put(const Scalar& place, const Simd& reals) const {
    panels_(Lanes(place, reals.NumLanes())) = reals;
  }

  Index LanesOf(const Side& side, const Scalar& strip, const Scalar& origin) const {
    Index offsets;
    for (int64_t lane = 0; lane < side.edge.lanes; ++lane)
      offsets.push_back(origin + tables_(side.at.in_operand + strip * side.edge.lanes + lane));
    return offsets;
  }

  void Pack(const Side& side, const Block& block) const {
    const Edge& edge = side.edge;
    const auto gather = [&] { Gather(side, block); };
    if (edge.packing == Packing::kGathers) return gather();
    if (edge.packing == Packing::kRuns)
      return If(side.run >= edge.lanes, [&] { CopyRuns(side, block); }).Else(gather);
    If(block.terms[edge.dense_axis] >= edge.lanes, [&] { Transpose(side, block); }).Else(gather);
  }

  void Gather(const Side& side, const Block& block) const {
    For(Rolled(side.tiles * side.edge.strips), [&](const Scalar& strip) {
      const Index lanes = LanesOf(side, strip, block.origins[side.edge.array]);
      For(Rolled(ProductOf(plan_.summed, block.terms)), [&](const Scalar& term) {
        const Scalar offset = TermOffset(side, term);
        const Scalar place = PlaceOf(side, strip, term);
        for (int64_t lane = 0; lane < side.edge.lanes; ++lane)
          Put(place + lane * parts_, Read(side, lanes[lane] + offset, 1));
      });
    });
  }

  void CopyRuns(const Side& side, const Block& block) const {
    const Edge& edge = side.edge;
    For(Rolled(ProductOf(plan_.summed, block.terms)), [&](const Scalar& term) {
      const Scalar origin = block.origins[edge.array] + TermOffset(side, term);
      For(Rolled(side.tiles), [&](const Scalar& tile) {
        const Scalar place = side.at.panels + tile * side.panel + term * (edge.size() * parts_);
        for (int64_t lane = 0; lane < edge.size(); lane += edge.lanes) {
          const Scalar offset = tables_(side.at.in_operand + tile * edge.size() + lane);
          Put(place + lane * parts_, Read(side, origin + offset, edge.lanes));
        }
      });
    });
  }

  // Visits the first of each `lanes` steps along an axis, among positions that count through
  // `axes`, with `unit` of them for each point. It also gets how far apart those steps are.
  static void EachSquare(AxisList axes, int axis, const Index& counts, const Scalar& unit,
                         int64_t lanes,
                         const std::function<void(const Scalar&, const Scalar&)>& visit) {
    const auto inside = static_cast<size_t>(std::ranges::find(axes, axis) - axes.begin());
    const Scalar step = unit * ProductOf(axes.first(inside), counts);
    For(Rolled(ProductOf(axes.subspan(inside + 1), counts)), [&](const Scalar& outer) {
      For(Range(0, counts[axis], lanes).Unroll(1), [&](const Scalar& first) {
        For(Rolled(step), [&](const Scalar& inner) {
          visit((outer * counts[axis] + Min(first, counts[axis] - lanes)) * step + inner, step);
        });
      });
    });
  }

  std::vector<Simd> Square(const Side& side, const Index& lanes, const Scalar& term) const {
    const Scalar offset = TermOffset(side, term);
    std::vector<Simd> rows;
    for (const Scalar& lane : lanes) rows.push_back(Read(side, lane + offset, side.edge.lanes));
    return Transposed(std::move(rows));
  }

  void Transpose(const Side& side, const Block& block) const {
    const Edge& edge = side.edge;
    const Scalar& origin = block.origins[edge.array];
    if (plan_.nest.axes[edge.dense_axis].role == Role::kDepth) {
      return For(Rolled(side.tiles * edge.strips), [&](const Scalar& strip) {
        const Index lanes = LanesOf(side, strip, origin);
        EachSquare(plan_.summed, edge.dense_axis, block.terms, kOne, edge.lanes,
                   [&](const Scalar& term, const Scalar& step) {
                     for (int64_t i = 0; const Simd& column : Square(side, lanes, term))
                       Put(PlaceOf(side, strip, term + step * i++), column);
                   });
      });
    }
    const Range terms = Rolled(ProductOf(plan_.summed, block.terms));
    EachSquare(AxisList(edge.axes).subspan(edge.run_axes), edge.dense_axis, cuts_.blocks,
               side.strips_in_run, edge.lanes, [&](const Scalar& strip, const Scalar& step) {
                 const Index lanes = LanesOf(side, strip, origin);
                 For(terms, [&](const Scalar& term) {
                   for (int64_t i = 0; const Simd& column : Square(side, lanes, term))
                     Put(PlaceOf(side, strip + step * i++, term), column);
                 });
               });
    For(Range(side.strips, side.tiles * edge.strips).Unroll(1), [&](const Scalar& strip) {
      For(terms, [&](const Scalar& term) {
        Put(PlaceOf(side, strip, term), panels_(Lanes(PlaceOf(side, side.strips - 1, term),
                                                      static_cast<int>(edge.lanes * parts_))));
      });
    });
  }

  void RunBlock(const Block& block, const Next& next, Index& packed) const {
    const Edge& edge = plan_.columns;
    const auto by_tiles = [&] { RunTiles(block, next, packed); };
    if (plan_.rows.array >= 0 || edge.packing != Packing::kTransposes || plan_.scatters)
      return by_tiles();
    If(Min(cuts_.blocks[edge.dense_axis], columns_.run) >= edge.lanes, [&] {
      CopySquares(block, next);
    }).Else(by_tiles);
  }

  // A copy needs no panels, if a square is whole vectors in both arrays.
  void CopySquares(const Block& block, const Next& next) const {
    const Edge& edge = plan_.columns;
    const int result = plan_.result();
    const Scalar& dense = cuts_.blocks[edge.dense_axis];
    const Lookahead ahead =
        LookaheadOf(block, next, columns_.strips / dense * Ceiling(dense, edge.lanes));
    Scalar done = kZero;
    EachSquare(AxisList(edge.axes).subspan(edge.run_axes), edge.dense_axis, cuts_.blocks,
               columns_.strips_in_run, edge.lanes,
               [&](const Scalar& strip, const Scalar& /*step*/) {
                 Prefetch(ahead, done);
                 done += 1;
                 const Index lanes = LanesOf(columns_, strip, block.origins[edge.array]);
                 Scalar place =
                     block.origins[result] + tables_(columns_.at.in_result + strip * edge.lanes);
                 for (const Simd& column : Square(columns_, lanes, kZero)) {
                   arrays_[result](Lanes(place, width_)) = column;
                   place += cuts_.strides[result][edge.dense_axis];
                 }
               });
  }

  void RunTiles(const Block& block, const Next& next, Index& packed) const {
    for (const Side* side : {&columns_, &rows_}) {
      if (side->edge.packing == Packing::kNone) continue;
      const int array = side->edge.array;
      If(block.origins[array] != packed[array], [&] {
        Pack(*side, block);
        packed[array] = block.origins[array];
      });
    }
    const Lookahead ahead = LookaheadOf(block, next, rows_.tiles * columns_.tiles);
    For(Rolled(rows_.tiles), [&](const Scalar& down) {
      For(Rolled(columns_.tiles), [&](const Scalar& across) {
        const Scalar tile = down * columns_.tiles + across;
        Prefetch(ahead, tile);
        std::vector<Simd> sums = Multiply(block, down, across);
        if (plan_.cuts_sum) AddToTotals(sums, block, tile);
        If(block.part + 1 == sum_blocks_, [&] { Store(sums, block, down, across); });
      });
    });
  }

  Lookahead LookaheadOf(const Block& block, const Next& next, const Scalar& turns) const {
    Lookahead ahead{next.origins};
    for (int array = 0; array <= plan_.result(); ++array) {
      const Scalar is_new =
          array == plan_.result() ? next.ends_sum : next.origins[array] != block.origins[array];
      ahead.lines.push_back(Select(next.exists && is_new, lines_[array], kZero));
      ahead.shares.push_back(Ceiling(ahead.lines.back(), turns));
    }
    return ahead;
  }

  void Prefetch(const Lookahead& ahead, const Scalar& turn) const {
    for (int array = 0; array <= plan_.result(); ++array) {
      if (!Prefetches(array)) continue;
      const Scalar first = turn * ahead.shares[array];
      const Range lines(first, Min(first + ahead.shares[array], ahead.lines[array]));
      For(lines.Unroll(1), [&](const Scalar& line) {
        value::internal::Prefetch(arrays_[array],
                                  ahead.origins[array] + tables_(scratch_.lines[array] + line));
      });
    }
  }

  // The entry of a tile's row in the tables.
  Scalar EntryOf(const Scalar& down, const Scalar& row) const {
    return down * plan_.rows.size() + row * (plan_.lanewise ? plan_.rows.lanes : 1);
  }

  // `starts` has each strip's offset in the operand, unless they are packed.
  std::vector<Simd> VectorsOf(const Scalar& across, const Index& starts, const Scalar& term) const {
    std::vector<Simd> vectors;
    for (const Scalar& start : starts)
      vectors.push_back(Read(columns_, start + TermOffset(columns_, term), plan_.columns.lanes));
    if (!starts.empty()) return vectors;
    const Scalar place =
        columns_.at.panels + across * columns_.panel + term * (plan_.columns.size() * parts_);
    for (int64_t strip = 0; strip < plan_.columns.strips; ++strip)
      vectors.push_back(panels_(Lanes(place + strip * width_, width_)));
    return vectors;
  }

  // The real or the imaginary part of a packed row.
  Simd PackedFactor(const Scalar& place, int64_t row, int64_t part) const {
    if (!plan_.lanewise) return panels_(place + (row * parts_ + part));
    const Simd vector = panels_(Lanes(place + row * width_, width_));
    std::vector<int> picks(width_);
    for (int lane = 0; lane < width_; ++lane)
      picks[lane] = static_cast<int>(lane / parts_ * parts_ + part);
    return parts_ == 1 ? vector : Shuffle(vector, vector, picks);
  }

  // The vectors of a tile, row by row.
  std::vector<Simd> Multiply(const Block& block, const Scalar& down, const Scalar& across) const {
    if (plan_.rows.array < 0) return VectorsOf(across, {}, kZero);
    const bool is_packed = plan_.rows.packing != Packing::kNone;
    const int64_t strips = plan_.columns.strips;
    Index starts;
    for (int64_t row = 0; row < height_ && !is_packed; ++row) {
      starts.push_back(block.origins[plan_.rows.array] +
                       tables_(rows_.at.in_operand + EntryOf(down, row)));
    }
    Index columns;
    for (int64_t strip = 0; strip < strips && plan_.columns.packing == Packing::kNone; ++strip) {
      columns.push_back(
          block.origins[plan_.columns.array] +
          tables_(columns_.at.in_operand + (across * strips + strip) * plan_.columns.lanes));
    }
    std::vector<Simd> sums(height_ * parts_ * strips, Splat(value::Cast(0, plan_.sum), width_));
    const int unroll = plan_.unrolls ? kUnrolledTerms : 1;
    For(Range(ProductOf(plan_.summed, block.terms)).Unroll(unroll), [&](const Scalar& term) {
      const std::vector<Simd> vectors = VectorsOf(across, columns, term);
      const Scalar place =
          is_packed ? rows_.at.panels + down * rows_.panel + term * (plan_.rows.size() * parts_)
                    : TermOffset(rows_, term);
      for (int64_t i = 0; i < height_ * parts_; ++i) {
        const Simd factor =
            is_packed ? PackedFactor(place, i / parts_, i % parts_)
                      : Simd(arrays_[plan_.rows.array](starts[i / parts_] + place + i % parts_));
        for (int64_t strip = 0; strip < strips; ++strip) {
          Simd& sum = sums[i * strips + strip];
          sum = MultiplyAdd(factor, vectors[strip], sum, plan_.fuses);
        }
      }
    });
    if (parts_ == 1) return sums;
    std::vector<Simd> joined;
    for (int64_t i = 0; i < height_ * strips; ++i) {
      const int64_t real = i + i / strips * strips;
      joined.push_back(JoinComplex(sums[real], sums[real + strips], {}, plan_.fuses));
    }
    return joined;
  }

  void AddToTotals(std::vector<Simd>& sums, const Block& block, const Scalar& tile) const {
    const Scalar place = (block.place * rows_.tiles * columns_.tiles + tile) * scratch_.tile_reals;
    const auto lanes = [&](int64_t i) { return Lanes(place + i * width_, width_); };
    const auto add = [&] {
      for (int64_t i = 0; i < std::ssize(sums); ++i) {
        const Simd total = totals_(lanes(i)) + Cast(sums[i], plan_.total);
        totals_(lanes(i)) = total;
        sums[i] = Cast(total, plan_.sum);
      }
    };
    If(block.part > 0, add).Else([&] {
      If(sum_blocks_ > 1, [&] {
        for (int64_t i = 0; i < std::ssize(sums); ++i)
          totals_(lanes(i)) = Cast(sums[i], plan_.total);
      });
    });
  }

  void Store(const std::vector<Simd>& sums, const Block& block, const Scalar& down,
             const Scalar& across) const {
    const Value& result = arrays_[plan_.result()];
    const Edge& edge = plan_.columns;
    const auto row_of = [&](const Scalar& row) -> Scalar {
      const Scalar& origin = block.origins[plan_.result()];
      if (plan_.rows.array < 0) return origin;
      return origin + tables_(rows_.at.in_result + EntryOf(down, row));
    };
    const auto column_of = [&](const Scalar& lane) -> Scalar {
      return tables_(columns_.at.in_result + across * edge.size() + lane);
    };
    const auto scatter = [&] {
      for (int64_t i = 0; i < std::ssize(sums); ++i) Put(scratch_.tile + i * width_, sums[i]);
      const auto reals = static_cast<int>(parts_);
      For(Rolled(edge.size()), [&](const Scalar& lane) {
        const Scalar column = column_of(lane);
        for (int64_t row = 0; row < height_; ++row) {
          const Simd sum =
              panels_(Lanes(scratch_.tile + (row * edge.size() + lane) * parts_, reals));
          result(Lanes(row_of(row) + column, reals)) = Cast(sum, result.Type());
        }
      });
    };
    if (plan_.scatters) return scatter();
    If(columns_.run >= edge.lanes, [&] {
      for (int64_t i = 0; i < std::ssize(sums); ++i) {
        const Scalar offset = row_of(i / edge.strips) + column_of(i % edge.strips * edge.lanes);
        result(Lanes(offset, width_)) = Cast(sums[i], result.Type());
      }
    }).Else(scatter);
  }

  const BlockedPlan& plan_;
  const Cuts& cuts_;
  const Scratch& scratch_;
  std::span<const Value> arrays_;
  Value tables_;
  Value panels_;
  Value totals_;
  int64_t parts_;
  int width_;       // The reals in a strip of columns.
  int64_t height_;  // The rows of a tile.
  Side rows_;
  Side columns_;
  Scalar sum_blocks_;
  Index lines_;  // For each array, how many of a block's are prefetched.
};

void WriteBlocks(const BlockedPlan& plan, const Scratch& scratch, std::vector<Value> arrays,
                 KernelSizes& sizes) {
  for (int array = 0; array <= plan.result(); ++array) {
    const Reach reach = ReachOf(plan, array);
    Value& flat = arrays[kScratchArrays + array];
    flat = sizes.Open(flat, {reach.end - reach.begin}, {1});
  }
  const Cuts cuts(plan, sizes);
  const Scalar blocks = ProductOf(plan.loops, cuts.counts);
  if (plan.most_tasks == 1) return Task(plan, cuts, scratch, arrays, kZero).Run(kZero, blocks);
  Scalar work = plan.cycles / plan.points / kCyclesOfFirstBlockedTask;
  for (const Scalar& extent : cuts.extents) work *= value::Cast<double>(extent);
  const Scalar most =
      Select(ProductOf(plan.summed, cuts.counts) > 1, blocks / plan.least_blocks, blocks);
  const Scalar tasks = Min(Max(Min(value::Cast<int64_t>(Sqrt(work)), most), 1), plan.most_tasks);
  value::ParallelFor(tasks, [&](const Scalar& task) {
    Task(plan, cuts, scratch, arrays, task).Run(blocks * task / tasks, blocks * (task + 1) / tasks);
  });
}

std::string Describe(const BlockedPlan& plan) {
  constexpr std::array kPackings = {"in place", "packed by runs", "transposed", "gathered"};
  const auto edge = [&](const Edge& own) {
    return fmt::format("{}x{} of array {} {}", own.strips, own.lanes, own.array,
                       kPackings[static_cast<size_t>(own.packing)]);
  };
  return fmt::format("compiled blocks of {}; {}columns {}{}", fmt::join(plan.blocks, "x"),
                     plan.rows.array < 0 ? "" : fmt::format("rows {}; ", edge(plan.rows)),
                     edge(plan.columns), plan.scatters ? "; result scattered" : "");
}

}  // namespace

BlockedKernel MakeBlockedKernel(const BlockedPlan& plan, const CodeOptions& options) {
  const Scratch scratch(plan);
  BlockedKernel made;
  std::vector<value::Parameter> parameters;
  for (const DType dtype : {DType::kInt64, plan.sum, plan.total}) {
    const Shape shape = {plan.most_tasks, scratch.sizes[parameters.size()]};
    parameters.push_back({"scratch", dtype, shape});
    made.scratch_bytes.push_back(ByteSize(dtype, shape));
  }
  for (int array = 0; array <= plan.result(); ++array) {
    const Reach reach = ReachOf(plan, array);
    const DType real = RealPartOf(plan.nest.arrays[array].dtype);
    parameters.push_back(KernelSizes::ParameterOf("tensor", real, {reach.end - reach.begin}, {1}));
    made.shifts.push_back(reach.begin * ElementSize(real));
  }
  made.kernel = MakeWritten(
      Describe(plan),
      [&](const std::vector<Value>& arrays, KernelSizes& sizes) {
        WriteBlocks(plan, scratch, arrays, sizes);
      },
      std::move(parameters), !plan.nest.IsFixed(), options);
  return made;
}

}  // namespace einloom
