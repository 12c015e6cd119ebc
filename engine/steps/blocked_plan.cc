#include "engine/steps/blocked_plan.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>
#include <span>
#include <tuple>
#include <utility>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/core/memory_pool.h"
#include "engine/steps/rates.h"

namespace einloom {
namespace {

using Edge = BlockedPlan::Edge;
using Packing = BlockedPlan::Packing;

constexpr double kNever = std::numeric_limits<double>::infinity();
// More would run out of registers for their addresses, and be bound by their loads.
constexpr int64_t kMostRows = 8;
constexpr int64_t kMostRowsOfFewRegisters = 6;
// If the sum is cut, each task packs all its columns again, and needs so many rows to repay that.
constexpr double kLeastRowsInTask = 192;
constexpr int64_t kMostStrips = 8;
constexpr int64_t kMostLanes = 16;  // It bounds the code of a transposed square.
constexpr int64_t kMostTermsInBlock = 384;
constexpr int64_t kMostTasks = 16;
constexpr int64_t kMostOpenTasks = 8;  // Even the smallest call needs the workspace of them all.
// The blocks of a longer sum are added in double precision.
constexpr int64_t kMostNarrowTerms = 16384;
// Small calls are quick with any blocks, so those of open axes are chosen for large ones.
constexpr double kLikelyOpenPoints = 1e9;
constexpr double kMostLikelyExtent = 2048;

// Cycles, tuned on `./dev bench --only compiled`.
constexpr double kBlockCycles = 200;  // Finding it and the next, by division.
constexpr double kBlockedTileCycles = 30;
constexpr double kTableEntryCycles = 2;
constexpr double kPackedStripCycles = 1.5;
constexpr double kTransposedStripCycles = 3.5;
constexpr double kGatheredElementCycles = 1.5;
constexpr double kScatteredElementCycles = 2.5;
constexpr double kPanelBytesInCycle = 16;
constexpr double kPanelLoadCycles = 0.15;  // A panel comes from the second-level cache.
constexpr double kFarRowsCycles = 0.6;     // Of a term whose rows are in a page of their own.
constexpr double kLastCacheLineCycles = 4;
constexpr double kMemoryLineCycles = 10;
constexpr double kLinesOfJump = 3;  // What starting a run costs.
constexpr double kOverlap = 0.3;    // How much of the shorter of two overlapping times still shows.

double Real(int64_t count) { return static_cast<double>(count); }

bool Moves(const Nest::Axis& axis, int array) {
  return array >= 0 && !Same(axis.strides[array], 0);
}

bool Follows(const Nest::Axis& outer, const Nest::Axis& inner, size_t array) {
  return Same(outer.strides[array], inner.strides[array] * inner.extent);
}

// Joins any two axes that every array steps through as through one, whatever their order.
void JoinAxes(Nest& nest) {
  std::vector<Nest::Axis>& axes = nest.axes;
  std::erase_if(axes, [](const Nest::Axis& axis) { return Same(axis.extent, 1); });
  for (size_t inner = 0; inner < axes.size();) {
    const auto outer = std::ranges::find_if(axes, [&](const Nest::Axis& axis) {
      bool follows = &axis != &axes[inner] && axis.role == axes[inner].role;
      for (size_t array = 0; follows && array < nest.arrays.size(); ++array)
        follows = Follows(axis, axes[inner], array);
      return follows;
    });
    if (outer == axes.end()) {
      ++inner;
      continue;
    }
    axes[inner].extent *= outer->extent;
    axes.erase(outer);
    inner = 0;
  }
}

std::vector<int64_t> LikelyExtents(const Nest& nest) {
  double open = 0;
  for (const Nest::Axis& axis : nest.axes) open += axis.extent.IsFixed() ? 0 : 1;
  const double each =
      std::min(std::pow(kLikelyOpenPoints, 1 / std::max(open, 1.0)), kMostLikelyExtent);
  std::vector<int64_t> extents;
  extents.reserve(nest.axes.size());
  for (const Nest::Axis& axis : nest.axes) {
    extents.push_back(axis.extent.IsFixed() ? axis.extent.example()
                                            : int64_t{1} << std::lround(std::log2(each) + 0.3));
  }
  return extents;
}

std::vector<int> SortedBy(const Nest& nest, std::vector<int> axes, int array) {
  std::ranges::stable_sort(axes, {}, [&](int axis) {
    return Moves(nest.axes[axis], array) ? nest.axes[axis].strides[array].Magnitude() : kNever;
  });
  return axes;
}

// How many of the first axes lie side by side in an array. Only the last of them may be open.
size_t DenseAxes(const Nest& nest, std::span<const int> axes, int array) {
  if (axes.empty() || !Same(nest.axes[axes[0]].strides[array], 1)) return 0;
  size_t count = 1;
  while (count < axes.size() && nest.axes[axes[count - 1]].extent.IsFixed() &&
         Follows(nest.axes[axes[count]], nest.axes[axes[count - 1]], array))
    ++count;
  return count;
}

// Chooses the tile and the blocks of a plan whose edges have their axes.
class BlockSearch {
 public:
  BlockSearch(BlockedPlan plan, const std::vector<int64_t>& extents, const Target& target)
      : plan_(std::move(plan)), extents_(extents), target_(target), least_(extents.size(), 1) {
    const Nest& nest = plan_.nest;
    most_ = least_;
    for (const auto* axes : {&plan_.rows.axes, &plan_.columns.axes, &plan_.summed}) {
      for (const int axis : *axes) most_[axis] = extents_[axis];
    }
    const Edge& columns = plan_.columns;
    for (size_t i = 0; i + 1 < columns.run_axes; ++i)
      least_[columns.axes[i]] = extents_[columns.axes[i]];
    if (plan_.lanewise) least_[columns.axes[0]] = most_[columns.axes[0]] = columns.lanes;
    for (int array = 0; array < std::ssize(nest.arrays); ++array) AddLines(array);
    ChoosePacking(plan_.columns);
    if (plan_.lanewise) ChoosePacking(plan_.rows);
  }

  // Its cycles are infinite if no block fits.
  BlockedPlan Run() && {
    ChooseTile();
    // The search is local, so it starts from the least block, and from a wide one.
    std::pair best(kNever, least_);
    for (const bool starts_wide : {false, true}) {
      plan_.blocks = least_;
      if (starts_wide) Widen();
      double cycles = Cycles();
      for (bool gains = cycles < kNever; gains;) gains = Grow(cycles);
      for (bool gains = cycles < kNever; gains;) gains = Trade(cycles);
      best = std::min(best, {cycles, plan_.blocks});
    }
    plan_.blocks = best.second;
    plan_.cycles = Cycles();
    if (plan_.cycles < kNever) Finish();
    return std::move(plan_);
  }

 private:
  struct Traffic {
    double bytes = 0;  // Of the lines that a block touches.
    double cycles = 0;
    int64_t lines = 0;
  };

  int64_t SizeOf(int array) const { return ElementSize(plan_.nest.arrays[array].dtype); }
  int64_t SumBytes() const { return ElementSize(plan_.sum) * plan_.parts(); }

  void AddLines(int array) {
    const Nest& nest = plan_.nest;
    BlockedPlan::Lines lines;
    auto bytes = Real(SizeOf(array));
    for (int axis = 0; axis < std::ssize(nest.axes); ++axis) {
      if (!Moves(nest.axes[axis], array)) continue;
      lines.axes.push_back(axis);
      bytes *= Real(extents_[axis]);
    }
    lines.axes = SortedBy(nest, lines.axes, array);
    lines.run_axes = DenseAxes(nest, lines.axes, array);
    plan_.lines.push_back(std::move(lines));
    line_cycles_.push_back(bytes <= Real(plan_.near_bytes)               ? 1
                           : bytes <= Real(target_.machine.l3_bytes) / 4 ? kLastCacheLineCycles
                                                                         : kMemoryLineCycles);
  }

  void ChoosePacking(Edge& edge) const {
    edge.packing = Packing::kGathers;
    if (DenseAxes(plan_.nest, edge.axes, edge.array) >= std::max<size_t>(edge.run_axes, 1)) {
      edge.packing = Packing::kRuns;
      return;
    }
    if (edge.lanes == 1 || !std::has_single_bit(static_cast<uint64_t>(edge.lanes))) return;
    for (const std::span<const int> axes :
         {std::span<const int>(plan_.summed),
          std::span<const int>(edge.axes).subspan(edge.run_axes)}) {
      for (const int axis : axes) {
        if (!Same(plan_.nest.axes[axis].strides[edge.array], 1) || extents_[axis] < edge.lanes)
          continue;
        edge.packing = Packing::kTransposes;
        edge.dense_axis = axis;
      }
    }
  }

  double TilesOf(const Edge& edge) const {
    double run = 1;
    double runs = 1;
    for (size_t i = 0; i < edge.axes.size(); ++i)
      (i < edge.run_axes ? run : runs) *= Real(plan_.blocks[edge.axes[i]]);
    return std::ceil(std::ceil(run / Real(edge.lanes)) * runs / Real(edge.strips));
  }

  double ProductOf(const std::vector<int>& axes, const std::vector<int64_t>& counts) const {
    double product = 1;
    for (const int axis : axes) product *= Real(counts[axis]);
    return product;
  }

  double BlocksAlong(const std::vector<int>& axes) const {
    double product = 1;
    for (const int axis : axes) product *= Real(CeilDiv(extents_[axis], plan_.blocks[axis]));
    return product;
  }

  int64_t& Height() { return plan_.lanewise ? plan_.rows.strips : plan_.rows.lanes; }

  // Of one tile, for so many terms.
  double TileCycles(double terms) {
    const double height = Real(Height() * plan_.parts());
    const auto strips = Real(plan_.columns.strips);
    const double sums = height * strips;
    const double term =
        std::max(TermCycles(sums * (plan_.fuses ? 1 : 2), height + strips, true),
                 Real(plan_.columns.size() * SumBytes()) /
                     std::max(kPanelBytesInCycle, Real(VectorBytes(target_.isa)) / 2)) +
        kUnhiddenLoad * height + kPanelLoadCycles * strips + kLoopCycles;
    const double stored =
        plan_.scatters ? kScatteredElementCycles * Real(plan_.columns.lanes) : Real(plan_.parts());
    return (plan_.rows.array < 0 ? 0 : terms * term) + kBlockedTileCycles +
           Real(Height()) * strips * (1 + stored);
  }

  // For blocks that are as large as they may be.
  void ChooseTile() {
    plan_.blocks = most_;
    const int64_t registers = VectorRegisters(target_.isa) - (plan_.fuses ? 1 : 2);
    const double terms = std::min(ProductOf(plan_.summed, extents_), Real(kMostTermsInBlock));
    std::tuple<double, int64_t, int64_t> best = {kNever, 1, 1};
    int64_t& strips = plan_.columns.strips;
    const int64_t most_rows = registers > 2 * kMostRows ? kMostRows : kMostRowsOfFewRegisters;
    for (Height() = 1; Height() <= most_rows; ++Height()) {
      const int64_t height = Height() * plan_.parts();
      for (strips = 1; strips <= kMostStrips; ++strips) {
        if (height * strips + (height == 1 ? 0 : strips) > registers) break;
        const double cycles = TilesOf(plan_.rows) * TilesOf(plan_.columns) * TileCycles(terms);
        best = std::min(best, {cycles, Height(), strips});
      }
    }
    Height() = std::get<1>(best);
    strips = std::get<2>(best);
    // Panels that only one tile would read are not worth making.
    Edge& columns = plan_.columns;
    const auto is_fixed = [&](int axis) { return plan_.nest.axes[axis].extent.IsFixed(); };
    if (columns.packing == Packing::kRuns && plan_.rows.array >= 0 && TilesOf(plan_.rows) == 1 &&
        std::ranges::all_of(plan_.rows.axes, is_fixed) && columns.run_axes == 1 &&
        is_fixed(columns.axes[0]) &&
        RealPartOf(plan_.nest.arrays[columns.array].dtype) == plan_.sum) {
      columns.packing = Packing::kNone;
      const int axis = columns.axes[0];
      least_[axis] = std::max(least_[axis], columns.lanes);
    }
  }

  // For each term of a tile's edge.
  double PackingCycles(const Edge& edge) const {
    if (edge.packing == Packing::kNone) return 0;
    if (edge.packing == Packing::kRuns) return kPackedStripCycles * Real(edge.strips);
    if (edge.packing == Packing::kTransposes && plan_.blocks[edge.dense_axis] >= edge.lanes)
      return kTransposedStripCycles * Real(edge.strips);
    return kGatheredElementCycles * Real(edge.size());
  }

  // How many of an array's dense axes a block has whole, and one more.
  size_t RunAxesOf(const BlockedPlan::Lines& lines) const {
    size_t count = std::min<size_t>(lines.run_axes, 1);
    while (count < lines.run_axes &&
           plan_.blocks[lines.axes[count - 1]] == extents_[lines.axes[count - 1]])
      ++count;
    return count;
  }

  Traffic TrafficOf(int array) const {
    if (array < 0) return {};
    const BlockedPlan::Lines& lines = plan_.lines[array];
    const size_t run_axes = RunAxesOf(lines);
    auto run = Real(SizeOf(array));
    double runs = 1;
    for (size_t i = 0; i < lines.axes.size(); ++i)
      (i < run_axes ? run : runs) *= Real(plan_.blocks[lines.axes[i]]);
    const double each = std::ceil(run / kCacheLineBytes);
    return {runs * each * kCacheLineBytes, runs * (each + kLinesOfJump) * line_cycles_[array],
            static_cast<int64_t>(std::min(runs * (each + 1), Real(INT32_MAX)))};
  }

  // Whether each term of rows that are read in place takes a line in another page.
  bool HasFarRows(double terms) const {
    constexpr double kNearTerms = 32;
    constexpr double kFarBytes = 512;
    return plan_.rows.packing == Packing::kNone && terms > kNearTerms &&
           plan_.nest.axes[plan_.summed[0]].strides[plan_.rows.array].Magnitude() *
                   Real(SizeOf(plan_.rows.array)) >=
               kFarBytes;
  }

  double GroupOf(double tiles) const {
    const double totals =
        tiles *
        Real(plan_.rows.size() * plan_.columns.size() * plan_.parts() * ElementSize(plan_.total)) /
        Real(plan_.lanewise ? plan_.rows.lanes : 1);
    return std::clamp(std::floor(Real(target_.machine.l2_bytes) / totals), 1.0,
                      BlocksAlong(plan_.loops));
  }

  // Also leaves `core_cycles` in the plan.
  double Cycles() {
    const Edge& rows = plan_.rows;
    const Edge& columns = plan_.columns;
    const double terms = ProductOf(plan_.summed, plan_.blocks);
    const double down = TilesOf(rows);
    const double across = TilesOf(columns);
    const Traffic a = TrafficOf(rows.array);
    const Traffic b = TrafficOf(columns.array);
    const Traffic c = TrafficOf(plan_.result());
    const double tile_of_rows = terms * Real(rows.size() * SumBytes());
    const double packed = across * terms * Real(columns.size() * SumBytes()) +
                          (rows.packing == Packing::kNone ? 0 : down * tile_of_rows);
    const double tables = 2 * (down * Real(rows.size()) + across * Real(columns.size()) + terms);
    // This block and the next are in the cache at once, but the panels replace their source.
    if (terms > kMostTermsInBlock || tile_of_rows > Real(target_.machine.l1_bytes) / 2 ||
        packed + b.bytes + 2 * (a.bytes + c.bytes) + tables * sizeof(int64_t) >
            Real(target_.machine.l2_bytes))
      return kNever;

    const double kept = BlocksAlong(plan_.loops);
    const double cuts = BlocksAlong(plan_.summed);
    const double rounds = kept * cuts;
    double shared = BlocksAlong(rows.axes);  // The blocks that one packing of the columns serves.
    if (plan_.lanewise) shared /= BlocksAlong({rows.axes[0]});
    if (cuts > 1) shared = std::min(shared, GroupOf(down * across));
    const double all_terms = ProductOf(plan_.summed, extents_) / cuts;
    const double tile = TileCycles(all_terms) + (HasFarRows(terms) ? kFarRowsCycles * terms : 0) +
                        (cuts > 1 ? 2 * Real(Height() * columns.strips) : 0);
    const double multiplying = rounds * down * across * tile;
    const double besides =
        rounds * (kBlockCycles + all_terms * (down * PackingCycles(rows) +
                                              across * PackingCycles(columns) / shared)) +
        kTableEntryCycles * tables;
    const double waiting = rounds * (a.cycles + b.cycles / shared) + kept * c.cycles;
    plan_.core_cycles = multiplying + besides;
    // The first block of each task is not prefetched.
    const double first = std::min(rounds, Real(kMostTasks) / 2) * (a.cycles + b.cycles + c.cycles);
    return besides + std::max(multiplying, waiting) +
           kOverlap * (std::min(multiplying, waiting) + first);
  }

  // The block along an axis that is about `factor` times this one, in even parts and whole strips.
  int64_t Scaled(int axis, int64_t block, double factor) const {
    int64_t unit = 1;
    for (const Edge* edge : {&plan_.rows, &plan_.columns}) {
      if (!edge->axes.empty() && edge->axes[0] == axis)
        unit = block * 2 > edge->size() ? edge->size() : edge->lanes;
      if (edge->dense_axis == axis) unit = edge->lanes;
    }
    const auto wanted = static_cast<int64_t>(std::ceil(Real(block) * factor));
    const int64_t even = CeilDiv(extents_[axis], CeilDiv(extents_[axis], RoundUp(wanted, unit)));
    return std::clamp(RoundUp(even, unit), least_[axis], most_[axis]);
  }

  // Gives the block long runs of the columns' operand and of the result.
  void Widen() {
    constexpr int64_t kWideRun = 256;
    for (const int array : {plan_.columns.array, plan_.result()}) {
      const BlockedPlan::Lines& lines = plan_.lines[array];
      int64_t run = 1;
      for (const int axis : std::span(lines.axes).first(lines.run_axes)) {
        int64_t& block = plan_.blocks[axis];
        const int64_t own = block;
        block = std::max(own, Scaled(axis, std::max<int64_t>(kWideRun / run, 1), 1));
        if (Cycles() == kNever) block = own;
        run *= block;
        if (block < extents_[axis]) break;
      }
    }
  }

  // Takes the one longer block that gains most for its size.
  bool Grow(double& cycles) {
    Poll();
    std::tuple<double, int, int64_t, double> best = {0, -1, 0, 0};
    for (int axis = 0; axis < std::ssize(extents_); ++axis) {
      const int64_t own = plan_.blocks[axis];
      for (const double factor : {1.2, 1.5, 2.0}) {
        const int64_t block = plan_.blocks[axis] = Scaled(axis, own, factor);
        if (block <= own) continue;
        const double tried = Cycles();
        if (tried < cycles)
          best = std::max(best, {std::log(cycles / tried) / std::log(Real(block) / Real(own)), axis,
                                 block, tried});
      }
      plan_.blocks[axis] = own;
    }
    const auto [gain, axis, block, tried] = best;
    if (axis < 0) return false;
    plan_.blocks[axis] = block;
    cycles = tried;
    return true;
  }

  // Lengthens one block at the cost of another, where that gains.
  bool Trade(double& cycles) {
    constexpr double kLeastGain = 0.999;
    const double before = cycles;
    std::vector<int64_t>& blocks = plan_.blocks;
    for (int longer = 0; longer < std::ssize(extents_); ++longer) {
      Poll();
      for (int shorter = 0; shorter < std::ssize(extents_); ++shorter) {
        if (blocks[longer] == most_[longer] || blocks[shorter] == least_[shorter]) continue;
        for (const double factor : {1.25, 2.0, 4.0}) {
          const std::pair own(blocks[longer], blocks[shorter]);
          blocks[longer] = Scaled(longer, own.first, factor);
          blocks[shorter] = Scaled(shorter, own.second, 1 / factor);
          const double tried = Cycles();
          if (tried < kLeastGain * cycles) {
            cycles = tried;
          } else {
            std::tie(blocks[longer], blocks[shorter]) = own;
          }
        }
      }
    }
    return cycles < before;
  }

  void Finish() {
    for (Edge* edge : {&plan_.rows, &plan_.columns})
      edge->most_tiles = static_cast<int64_t>(TilesOf(*edge));
    plan_.most_terms = static_cast<int64_t>(ProductOf(plan_.summed, plan_.blocks));
    plan_.cuts_sum = !plan_.nest.CountOf(Role::kDepth).IsFixed() || BlocksAlong(plan_.summed) > 1;
    if (plan_.cuts_sum)
      plan_.group = static_cast<int64_t>(GroupOf(TilesOf(plan_.rows) * TilesOf(plan_.columns)));
    for (int array = 0; array < std::ssize(plan_.lines); ++array) {
      BlockedPlan::Lines& lines = plan_.lines[array];
      lines.most = lines.run_axes > 0 ? TrafficOf(array).lines : 0;
      lines.run_axes = RunAxesOf(lines);
      // The hardware follows long runs by itself, and one tile has no time to spare.
      const std::vector<int> run(lines.axes.begin(),
                                 lines.axes.begin() + static_cast<int64_t>(lines.run_axes));
      if (array == plan_.columns.array && plan_.columns.packing == Packing::kNone &&
          ProductOf(run, plan_.blocks) * Real(SizeOf(array)) >= kFirstLevelWayBytes)
        lines.most = 0;
    }
    if (plan_.cuts_sum) {
      plan_.least_blocks = static_cast<int64_t>(
          std::min(std::ceil(kLeastRowsInTask / ProductOf(plan_.rows.axes, plan_.blocks)),
                   BlocksAlong(plan_.rows.axes)));
    }
    const double tasks = std::min(std::sqrt(plan_.cycles / kCyclesOfFirstBlockedTask),
                                  BlocksAlong(plan_.loops) / Real(plan_.least_blocks));
    plan_.most_tasks = plan_.nest.IsFixed()
                           ? static_cast<int64_t>(std::clamp(tasks, 1.0, Real(kMostTasks)))
                           : kMostOpenTasks;
  }

  BlockedPlan plan_;
  const std::vector<int64_t>& extents_;
  const Target& target_;
  std::vector<int64_t> least_;  // Of the blocks along each axis.
  std::vector<int64_t> most_;
  std::vector<double> line_cycles_;  // For each array.
};

// Tries each operand as that of the columns, and each way to find their strips.
class Planner {
 public:
  Planner(Nest nest, const Target& target) : target_(target) {
    JoinAxes(nest);
    extents_ = LikelyExtents(nest);
    const DType dtype = nest.arrays.back().dtype;
    common_.sum = common_.total = RealPartOf(nest.arrays.size() == 2 ? dtype : SumTypeOf(dtype));
    const Size terms = nest.CountOf(Role::kDepth);
    if (common_.sum == DType::kFloat32 && (!terms.IsFixed() || terms > kMostNarrowTerms))
      common_.total = DType::kFloat64;
    // LLVM would run out of registers. It reorders an unrolled sum of integers, and on NEON it
    // loads two terms of each row at once.
    common_.unrolls = KindOf(common_.sum) == DTypeKind::kFloat && target.isa != Isa::kNeon;
    common_.fuses = target.isa > Isa::kBaseline && KindOf(common_.sum) == DTypeKind::kFloat;
    common_.near_bytes = target.machine.l2_bytes / 2;
    for (const int64_t extent : extents_) common_.points *= Real(extent);
    common_.nest = std::move(nest);
    native_ = std::min(kMostLanes, VectorBytes(std::max(target.isa, Isa::kBaseline)) /
                                       (ElementSize(common_.sum) * common_.parts()));
    best_.cycles = kNever;
  }

  BlockedPlan Run() && {
    if (common_.result() == 1) {
      TryOperands(-1, 0);
    } else {
      TryOperands(0, 1);
      TryOperands(1, 0);
    }
    if (best_.cycles == kNever) throw Error(ErrorCode::kInternal, "no block of a product fits");
    return std::move(best_);
  }

 private:
  const Nest& nest() const { return common_.nest; }

  int Larger(int a, int b) const {
    const auto count = [&](int array) {
      double elements = 1;
      for (size_t axis = 0; axis < extents_.size(); ++axis)
        elements *= Moves(nest().axes[axis], array) ? Real(extents_[axis]) : 1;
      return elements;
    };
    return count(a) > count(b) ? a : b;
  }

  void TryOperands(int down, int across) {
    BlockedPlan plan = common_;
    std::vector<int> rows;
    std::vector<int> columns;
    std::vector<int> batch;
    for (const int axis : nest().AxesOf(Role::kBatch)) {
      const Nest::Axis& own = nest().axes[axis];
      (!Moves(own, down) ? columns : !Moves(own, across) ? rows : batch).push_back(axis);
    }
    plan.summed = SortedBy(nest(), nest().AxesOf(Role::kDepth), down < 0 ? across : down);
    plan.rows = {down, SortedBy(nest(), rows, down), rows.size()};
    plan.columns = {across};
    // The rows go fastest, since their blocks share the panels.
    plan.loops = SortedBy(nest(), rows, Larger(down, plan.result()));
    batch = SortedBy(nest(), batch, plan.result());
    for (const auto& axes : {SortedBy(nest(), columns, Larger(across, plan.result())), batch})
      plan.loops.insert(plan.loops.end(), axes.begin(), axes.end());

    if (DenseAxes(nest(), batch, plan.result()) > 0) TryLanewise(plan, batch[0], columns);
    plan.columns.axes = SortedBy(nest(), columns, plan.result());
    if (const size_t dense = DenseAxes(nest(), plan.columns.axes, plan.result()); dense > 0) {
      TryRuns(plan, 1);
      if (dense > 1) TryRuns(plan, dense);
    }
    plan.scatters = true;
    plan.columns.axes = SortedBy(nest(), columns, across);
    TryRuns(plan, columns.size());
  }

  void TryLanewise(BlockedPlan plan, int axis, const std::vector<int>& columns) {
    plan.lanewise = true;
    plan.columns.axes = SortedBy(nest(), columns, plan.result());
    for (Edge* edge : {&plan.rows, &plan.columns}) {
      edge->axes.insert(edge->axes.begin(), axis);
      edge->run_axes = 1;
      edge->lanes = std::min(native_, extents_[axis]);
    }
    Try(std::move(plan));
  }

  // A run takes as few axes as fill its strips well, and no more than `most_axes`.
  void TryRuns(BlockedPlan plan, size_t most_axes) {
    constexpr int64_t kStripsOfLongRun = 8;
    Edge& columns = plan.columns;
    int64_t run = 1;
    while (columns.run_axes < most_axes) {
      const int axis = columns.axes[columns.run_axes++];
      run *= std::min(extents_[axis], kStripsOfLongRun * native_);
      if (run % native_ == 0 || run >= kStripsOfLongRun * native_ ||
          !nest().axes[axis].extent.IsFixed())
        break;
    }
    columns.lanes = std::min(native_, run);
    Edge& rows = plan.rows;
    if (rows.array >= 0 && RealPartOf(nest().arrays[rows.array].dtype) != plan.sum)
      rows.packing = Packing::kGathers;
    Try(plan);
    if (rows.array < 0 || DenseAxes(nest(), rows.axes, rows.array) == 0) return;
    rows.packing = Packing::kRuns;
    rows.run_axes = 1;
    Try(std::move(plan));
  }

  void Try(BlockedPlan plan) {
    plan = BlockSearch(std::move(plan), extents_, target_).Run();
    if (plan.cycles < best_.cycles) best_ = std::move(plan);
  }

  const Target& target_;
  std::vector<int64_t> extents_;
  BlockedPlan common_;
  int64_t native_ = 1;  // The elements of a vector.
  BlockedPlan best_;
};

}  // namespace

BlockedPlan PlanBlocks(Nest nest, const Target& target) {
  return Planner(std::move(nest), target).Run();
}

}  // namespace einloom
