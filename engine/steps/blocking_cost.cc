// The model of time that chooses among blockings. It counts a core's cycles in three places: the
// kernel, the packing copies, and the lines that come from beyond the second-level cache. The last
// overlap with the others as far as they are prefetched.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <utility>

#include "engine/core/memory_pool.h"
#include "engine/steps/blocking.h"
#include "engine/steps/footprint.h"
#include "engine/steps/rates.h"

namespace einloom {
namespace {

// Virtual machines report the whole of a last cache that many of them share.
constexpr double kLargestLastCache = 32e6;
// Of vectors that start anywhere, so many straddle two lines where a vector is a line long.
constexpr double kStraddlingShare = 0.75;

double Real(int64_t value) { return static_cast<double>(value); }

// From 0 when `bytes` fit in `room`, to 1 when they are twice as many.
double Overflow(double bytes, double room) { return std::clamp(bytes / room - 1, 0.0, 1.0); }

double Overlapped(double first, double second, double shown) {
  return std::max(first, second) + shown * std::min(first, second);
}

class BlockingTime {
 public:
  BlockingTime(Blocking& blocking, const Target& target, const Rates& rates)
      : rates_(rates),
        blocking_(blocking),
        axes_(blocking.axes),
        target_(target),
        l1_(Real(target.machine.l1_bytes) * rates_.near),
        l2_(Real(target.machine.l2_bytes)),
        bytes_(ElementSize(blocking.dtype)),
        lanes_(LanesOf(blocking.dtype, target.isa)),
        sums_(SumsOf(blocking.kernels->op, target.isa)),
        rows_(Real(BlockSize(axes_, Role::kRows))),
        columns_(Real(BlockSize(axes_, Role::kColumns))),
        depth_(Real(BlockSize(axes_, Role::kDepth))),
        batch_(Real(BlockSize(axes_, Role::kBatch))),
        seen_(axes_) {
    const int64_t run = RunLength(blocking, axes_);
    slots_ = Real(CeilDiv(run, lanes_) * (BlockSize(axes_, Role::kLanes) / run));
    short_slots_ = run % lanes_ == 0 ? 0 : 1 / Real(CeilDiv(run, lanes_));
    for (const Axis& axis : axes_) {
      const double blocks = Real(axis.blocks());
      const double fill = Real(axis.extent) / (blocks * Real(axis.block));
      blocks_ *= blocks;
      fill_ *= fill;
      for (const Side side : kSides) sides_[side].fill *= axis.stride[side] != 0 ? fill : 1;
      (axis.summed() ? sum_blocks_ : axis.role == Role::kRows ? row_blocks_ : units_) *= blocks;
    }
    for (const Side side : kSides) Describe(side);
  }

  void Run() {
    blocking_.kernel_cycles =
        blocking_.form == KernelForm::kBroadcast ? BroadcastCycles() : LaneCycles();
    if (std::isinf(blocking_.kernel_cycles)) {
      blocking_.cycles = blocking_.elapsed_cycles = blocking_.kernel_cycles;
      return;
    }
    const double threads = target_.threads;
    const bool keeps_sums = blocking_.packed[kSideC] && sum_blocks_ > 1;
    const double fewest =
        keeps_sums
            ? std::ceil(row_blocks_ / std::max(1.0, std::floor(l2_ / sides_[kSideC].packed_bytes)))
            : 1;
    blocking_.elapsed_cycles = std::numeric_limits<double>::infinity();
    Consider(fewest, 1);
    if (threads == 1 || blocking_.cycles < kParallelCycles) return;
    for (const double factor : {threads, 4 * threads, 16 * threads}) {
      Consider(std::min(row_blocks_, std::ceil(fewest / factor) * factor), 1);
      // Each chunk packs B anew, so with many threads the units share them out between them.
      const double shared = std::ceil(factor / units_);
      if (threads > 2 && shared > fewest && shared < factor)
        Consider(std::min(row_blocks_, shared), 1);
    }
    if (!blocking_.may_split || sum_blocks_ == 1 || units_ * fewest >= 4 * threads) return;
    for (const double factor : {threads, 4 * threads, 16 * threads}) {
      Consider(fewest, std::min(sum_blocks_, factor));
    }
  }

 private:
  struct SideOfBlock {
    Footprint home;  // In the tensor.
    Footprint seen;  // By the kernel.
    double packed_bytes = 0;
    double fill = 1;
    double lines_per_vector = 1;
  };

  void Describe(Side side) {
    SideOfBlock& block = sides_[side];
    block.seen = block.home = FootprintOf(axes_, side, ElementSize(blocking_.stored[side]));
    if (side != kSideC) block.home.stretches *= blocking_.kernels->terms();
    blocking_.copy_cycles[side] = 0;
    blocking_.tile_vectors = 1;
    if (!blocking_.packed[side]) {
      const auto unaligned = [&](const Axis& axis) { return axis.stride[side] % lanes_ != 0; };
      if (std::any_of(axes_.begin() + static_cast<ptrdiff_t>(blocking_.run_axes), axes_.end(),
                      unaligned)) {
        block.lines_per_vector += kStraddlingShare * Real(lanes_ * bytes_) / kCacheLineBytes;
      }
      return;
    }
    const BlockLayout layout = LayoutOf(blocking_, side, target_.isa);
    for (size_t i = 0; i < axes_.size(); ++i) seen_[i].stride[side] = layout.strides[i];
    block.packed_bytes = Real(layout.packed_elements * bytes_);
    block.seen = {layout.packed_elements * bytes_, 1, kCacheLineBytes, kCacheLineBytes};
    const double lines =
        block.home.Lines() + Overflow(2 * block.packed_bytes, l1_) * block.seen.Lines();
    const bool crowded = block.home.stretches > 8 && block.home.spacing >= kFirstLevelWayBytes / 2;
    Axes piece;
    double pieces = 1;
    if (const auto axis =
            blocking_.pipelined == side ? AxisOfPieces(blocking_, side) : std::nullopt) {
      piece = axes_;
      pieces = Real(std::exchange(piece[*axis].block, 1));
    }
    blocking_.copy_cycles[side] =
        pieces * kCopyCallCycles +
        pieces *
            BlockCopy::Cycles(
                CopyOf(blocking_, piece.empty() ? axes_ : piece, side, layout, target_.isa),
                CastsOf(blocking_, side)) *
            (side == kSideC ? rates_.copy_of_c : rates_.copy) +
        lines * rates_.near_line_of_copy +
        (layout.row_stride != 0 ? block.packed_bytes / Real(lanes_ * bytes_) * rates_.panel_vector
                                : 0) +
        (crowded ? block.home.Lines() * rates_.crowded_copy : 0);
  }

  // What a kernel reads of one side if it takes only `count` elements of a role, and of no batch.
  Footprint PartOfBlock(Side side, Role role, int64_t count) {
    for (Axis& axis : seen_) {
      if (axis.role == Role::kBatch) axis.block = 1;
      if (axis.role != role) continue;
      axis.block = std::min(axis.block, count);
      count = CeilDiv(count, axis.block);
    }
    const Footprint footprint = FootprintOf(seen_, side, bytes_);
    for (size_t i = 0; i < axes_.size(); ++i) seen_[i].block = axes_[i].block;
    return footprint;
  }

  // Its lines, with each jump between them counted as some more.
  double Scattered(const Footprint& footprint) const {
    return footprint.Lines() + Real(footprint.stretches) * rates_.near_stretch;
  }

  // Whether the kernel reads straight through panels, without its table of the depth. Even steps
  // through any other B gain too little to count.
  bool IsEven() const {
    const auto moves = [](const Axis& axis) { return axis.summed() && axis.block > 1; };
    return blocking_.panels &&
           (blocking_.packed[kSideA] || std::ranges::count_if(axes_, moves) <= 1);
  }

  double StoreCycles() const {
    return rates_.stored_vector * sides_[kSideC].lines_per_vector +
           short_slots_ * rates_.part_of_vector;
  }

  double BroadcastCycles() {
    double best = std::numeric_limits<double>::infinity();
    // Narrow tiles are of use only to narrow blocks, and wide ones only to those with few rows.
    for (int vectors = slots_ > 1 ? 2 : 1; vectors <= kMaxTileVectors && vectors <= slots_;
         ++vectors) {
      const int most_rows = MaxTileRows(target_.isa, sums_, vectors);
      if (most_rows == 0 || (vectors > 4 && rows_ > 1)) break;
      // A tropical term needs a register of its own, and AVX2's tile of 4 by 3 has none to spare.
      if (blocking_.kernels->key.semiring != Semiring::kPlusTimes && target_.isa == Isa::kAvx2 &&
          vectors == 3 && rows_ >= most_rows)
        continue;
      const bool splits_lines = (vectors * lanes_ * bytes_) % kCacheLineBytes != 0 ||
                                static_cast<int64_t>(slots_) % vectors != 0;
      if (blocking_.streams && !blocking_.packed[kSideC] && splits_lines) continue;
      const double strips = std::ceil(slots_ / vectors);
      const double groups = std::ceil(rows_ / most_rows);
      const double width = slots_ / strips;
      const double height = rows_ / groups * sums_;
      const auto step_of = [&](double across) {
        const double loads =
            height + across * sides_[kSideB].lines_per_vector + (IsEven() ? 0 : rates_.table);
        return Overlapped(TermCycles(height * across * blocking_.kernels->cycles, loads, true),
                          (height * across + loads + 2) * rates_.issue, rates_.overlap);
      };
      // Strips are of two widths, and the narrower may have too few sums to keep the core busy.
      const double step = std::lerp(step_of(std::floor(width)), step_of(std::ceil(width)),
                                    width - std::floor(width));
      const double tile = depth_ * step + rates_.tile + height * width * StoreCycles();
      if (batch_ * strips * groups * tile >= best) continue;

      // The lines that each order of the tiles brings into the first-level cache.
      const Footprint a = PartOfBlock(kSideA, Role::kRows, most_rows);
      const auto panel_bytes = static_cast<int64_t>(depth_) * vectors * lanes_ * bytes_;
      const Footprint b = blocking_.panels
                              ? Footprint{panel_bytes, 1, kCacheLineBytes, kCacheLineBytes}
                              : PartOfBlock(kSideB, Role::kLanes, vectors * lanes_);
      const double a_room = a.RoomIn(kFirstLevelWayBytes);
      const double b_room = b.RoomIn(kFirstLevelWayBytes);
      const double a_block = sides_[kSideA].seen.RoomIn(kFirstLevelWayBytes) / batch_;
      const double b_block = sides_[kSideB].seen.RoomIn(kFirstLevelWayBytes) / batch_;
      const double c_lines = sides_[kSideC].seen.Lines() / batch_ / strips / groups;
      for (const bool strips_outermost : {false, true}) {
        const double a_lost = Overflow(
            strips_outermost ? a_block + b_room : a_room + b.Lines() * kCacheLineBytes, l1_);
        const double b_lost = Overflow(
            strips_outermost ? b_room + a.Lines() * kCacheLineBytes : b_block + a_room, l1_);
        const double lines =
            Scattered(a) * std::max(a_lost, 1 / strips) +
            Scattered(b) * std::max(b_lost, 1 / groups) * (IsEven() ? rates_.straight : 1) +
            c_lines * (strips_outermost ? 2 : 1);
        const double cycles = batch_ * strips * groups * (tile + lines * rates_.near_line);
        if (cycles >= best) continue;
        best = cycles;
        blocking_.tile_vectors = vectors;
        blocking_.strips_outermost = strips_outermost;
      }
    }
    return best;
  }

  double LaneCycles() {
    blocking_.strips_outermost = blocking_.panels && blocking_.packed[kSideC] && depth_ >= 16;
    const double strips = blocking_.strips_outermost ? slots_ : 1;
    const double parts = sums_;
    const double row_tiles = std::ceil(rows_ / MaxLaneTileRows(sums_));
    const double column_tiles = std::ceil(columns_ / MaxLaneTileColumns(target_.isa, sums_));
    const double height = rows_ / row_tiles;
    const double width = columns_ / column_tiles;
    const double loads =
        height * sides_[kSideA].lines_per_vector + width * sides_[kSideB].lines_per_vector;
    const double step = TermCycles(
        height * width * parts * blocking_.kernels->cycles + (sums_ == 2 ? 2 * height : 0),
        loads + 2, depth_ > kShortSum);
    const double tile =
        blocking_.form == KernelForm::kDot
            ? slots_ * std::max(depth_ * step + rates_.lane_step, kMultiplyAddLatency) +
                  rates_.dot_result * (1 + height * width * parts)
            : slots_ * (depth_ * step + rates_.lane_tile + height * width * StoreCycles());
    const double a_room = sides_[kSideA].seen.RoomIn(kFirstLevelWayBytes) / row_tiles / strips;
    const double b_room = sides_[kSideB].seen.RoomIn(kFirstLevelWayBytes) / strips;
    const double lines =
        sides_[kSideA].seen.Lines() *
            (1 + (column_tiles - 1) * Overflow(a_room + b_room / column_tiles, l1_)) +
        sides_[kSideB].seen.Lines() * (1 + (row_tiles - 1) * Overflow(a_room + b_room, l1_));
    return row_tiles * column_tiles * (batch_ * tile + strips * rates_.tile) +
           lines * rates_.near_line_of_lanes * (blocking_.panels ? 1 : rates_.unpanelled_lanes);
  }

  // Whether the kernel itself walks a few long stretches of an operand side by side.
  bool HasSeveralStreams(Side side) const {
    if (side == kSideC || blocking_.packed[side] || blocking_.prefetched[side]) return false;
    const auto is_spread = [&](Role role, int64_t most) {
      const auto axis = std::ranges::find(axes_, role, &Axis::role);
      return axis != axes_.end() && axis->block >= 3 && axis->block <= most &&
             std::abs(axis->stride[side]) * bytes_ >= 4096;
    };
    return is_spread(Role::kDepth, 8) ||
           is_spread(side == kSideA ? Role::kRows : Role::kColumns, INT64_MAX);
  }

  // For one line of data of which there are so many bytes.
  double LineCycles(double bytes) const {
    const double last_cache = std::min(Real(target_.machine.l3_bytes), kLargestLastCache) / 4;
    const double far = std::clamp(std::log2(bytes / last_cache) / 2, 0.0, 1.0);
    return Overflow(bytes, l2_ / 4) * rates_.last_cache_line * (1 - far) + rates_.memory_line * far;
  }

  // The part of what the kernel comes back to, or has prefetched, that leaves the second-level
  // cache.
  double Evicted(double rows_per_pass) const {
    const int64_t way = target_.machine.l2_bytes / 8;
    double room = 0;
    for (const Side side : kSides) {
      const SideOfBlock& block = sides_[side];
      const double home = side == kSideC && blocking_.streams ? 0 : block.home.RoomIn(way);
      if (blocking_.pipelined == side) {
        room += 2 * block.packed_bytes;
        continue;
      }
      const double rarely = side == kSideB ? std::min(1.0, 8 / rows_per_pass) : 1;
      room += (blocking_.packed[side] ? block.packed_bytes : home) +
              (blocking_.prefetched[side] ? home * rarely : 0);
    }
    return Overflow(room, rates_.roomy * l2_);
  }

  void Consider(double row_chunks, double sum_splits) {
    const double units = units_ * row_chunks * sum_splits;
    const double rows_per_pass = row_blocks_ / row_chunks;
    const auto is_constant = [&](Side side) {
      return std::ranges::all_of(
          axes_, [side](const Axis& axis) { return axis.stride[side] == 0 || axis.blocks() == 1; });
    };
    const PerSide<double> fetches = {
        is_constant(kSideA) ? 1 : blocks_,
        is_constant(kSideB) ? std::min(units, 4.0) : units_ * row_chunks * sum_blocks_,
        units_ * row_blocks_ * sum_splits};
    double busy = blocks_ * (fill_ * blocking_.kernel_cycles + rates_.block);
    double prefetched = 0;
    double followed = 0;  // By the hardware.
    for (const Side side : kSides) {
      const Footprint& home = sides_[side].home;
      const double count = fetches[side] * sides_[side].fill;
      const double line = LineCycles(HomeBytes(blocking_, side)) *
                          (HasSeveralStreams(side) ? rates_.several_streams : 1);
      busy += count * blocking_.copy_cycles[side];
      if (side == kSideC && blocking_.streams) {
        // A tile streams one line to each of its rows, and memory is slow if they share a bank.
        if (!blocking_.packed[side] && rows_ > 1 && home.stretches > 1 && home.spacing >= 4096)
          busy += count * home.Lines() * rates_.crowded_stream;
        prefetched += count * (home.Lines() * rates_.streamed_line +
                               Real(home.stretches) * rates_.prefetched_stretch);
        continue;
      }
      const double stretch =
          (blocking_.prefetched[side] ? rates_.prefetched_stretch : rates_.stretch) * line /
          rates_.memory_line;
      (blocking_.prefetched[side] ? prefetched
       : blocking_.packed[side]   ? busy
                                  : followed) +=
          count * (home.Lines() * line * (side == kSideC ? rates_.written : 1) +
                   Real(home.stretches) * stretch);
      if (blocking_.prefetched[side]) busy += count * home.Lines() * rates_.prefetch;
    }
    // C is met again for each block of the sum.
    const double c_lines = sides_[kSideC].seen.Lines();
    const double again = (blocks_ - fetches[kSideC]) * c_lines;
    const bool c_prefetched =
        blocking_.prefetched[kSideC] && !blocking_.packed[kSideC] && rows_per_pass > 1;
    (c_prefetched ? prefetched : followed) +=
        again * rates_.written * LineCycles(rows_per_pass * c_lines * kCacheLineBytes);
    if (c_prefetched) busy += again * rates_.prefetch;
    const double b_reads = std::ceil(rows_ / MaxLaneTileRows(sums_));
    busy += blocks_ * fill_ * Evicted(rows_per_pass) * rates_.evicted_line *
            (sides_[kSideA].home.Lines() + c_lines + sides_[kSideB].seen.Lines() * b_reads);
    const double cycles =
        Overlapped(Overlapped(busy, followed, rates_.hardware_overlap), prefetched + followed,
                   rates_.overlap * prefetched / (prefetched + followed + 1));

    double elapsed = cycles;
    if (target_.threads > 1 && cycles >= kParallelCycles) {
      // Cores run at different speeds, so one is idle for a part of the last unit.
      elapsed *= std::min(1.0, (std::ceil(units / target_.threads) + 0.25) / units);
    }
    if (sum_splits > 1) {
      const double bytes = ElementsOf(axes_, kSideC) * Real(bytes_);
      elapsed += kStepCycles + (sum_splits + 1) * bytes / kCacheLineBytes *
                                   (rates_.last_cache_line + LineCycles(sum_splits * bytes));
    }
    if (elapsed >= blocking_.elapsed_cycles) return;
    blocking_.row_chunks = static_cast<int64_t>(row_chunks);
    blocking_.sum_splits = static_cast<int64_t>(sum_splits);
    blocking_.cycles = cycles;
    blocking_.elapsed_cycles = elapsed;
  }

  const Rates& rates_;
  Blocking& blocking_;
  const Axes& axes_;
  const Target& target_;
  double l1_;
  double l2_;
  int64_t bytes_;
  int64_t lanes_;
  int sums_;
  // Of one block.
  double rows_;
  double columns_;
  double depth_;
  double batch_;
  Axes seen_;  // With the strides that the kernel sees.
  double slots_ = 1;
  double short_slots_ = 0;  // As a part of all.
  PerSide<SideOfBlock> sides_;
  // Of the step.
  double blocks_ = 1;
  double fill_ = 1;  // The mean size of a block, over that of a whole one.
  double sum_blocks_ = 1;
  double row_blocks_ = 1;
  double units_ = 1;
};

}  // namespace

void EstimateCycles(Blocking& blocking, const Target& target, const Rates& rates) {
  BlockingTime(blocking, target, rates).Run();
}

}  // namespace einloom
