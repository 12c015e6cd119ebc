// The model of time that chooses among blockings. It counts a core's cycles in three places: the
// kernel, the packing copies, and the waits for lines that are beyond the second-level cache.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "engine/core/memory_pool.h"
#include "engine/runtime/blocking.h"

namespace einloom {
namespace {

constexpr double kFarLineCycles = 12;    // To stream one line from the last cache, or memory.
constexpr double kNearLineCycles = 2.5;  // From the second-level cache.
constexpr double kRunStartLines = 4;     // Lost until the prefetcher has picked up a new run.
constexpr double kMostStreams = 24;      // The runs that it can follow at once.
constexpr double kBoxCycles = 120;
constexpr double kTileCycles = 30;

double Real(int64_t value) { return static_cast<double>(value); }

class Model {
 public:
  Model(Blocking& blocking, const Target& target)
      : blocking_(blocking),
        axes_(blocking.axes),
        target_(target),
        l1_(Real(target.machine.l1_bytes)),
        l2_(Real(target.machine.l2_bytes)),
        element_bytes_(Real(ElementSize(blocking.dtype))),
        vector_bytes_(Real(VectorBytes(target.isa))),
        complex_(IsComplex(blocking.dtype)),
        rows_(Real(BoxSize(axes_, Role::kRows))),
        columns_(Real(BoxSize(axes_, Role::kColumns))),
        depth_(Real(BoxSize(axes_, Role::kDepth))),
        batch_(Real(BoxSize(axes_, Role::kBatch))) {
    const int64_t run = RunLength(blocking, axes_);
    slots_ = Real(CeilDiv(run, LanesOf(blocking.dtype, target.isa)) *
                  (BoxSize(axes_, Role::kLanes) / run));
    for (const Axis& axis : axes_) {
      const double boxes = Real(axis.boxes());
      boxes_ *= boxes;
      fill_ *= Real(axis.extent) / (boxes * Real(axis.block));
      (axis.summed() ? sum_boxes_ : axis.role == Role::kRows ? row_boxes_ : units_) *= boxes;
    }
    for (const Side side : kSides)
      box_bytes_[side] = Real(BoxElementsOf(axes_, side)) * element_bytes_;
  }

  void Run() {
    double kernel = blocking_.form == KernelForm::kBroadcast ? BroadcastCycles() : LaneCycles();
    // What the kernel comes back to must stay in the second-level cache.
    const double resident = box_bytes_[kSideB] +
                            (blocking_.packed[kSideA] ? box_bytes_[kSideA] : 0) +
                            (blocking_.packed[kSideC] ? box_bytes_[kSideC] : 0);
    kernel *= std::max(1.0, resident / (0.65 * l2_));
    kernel_cycles_ = boxes_ * (fill_ * kernel + kBoxCycles);
    for (const Side side : kSides) fetch_cycles_[side] = FetchCycles(side) * std::sqrt(fill_);

    const double threads = target_.threads;
    const bool keeps_sums = blocking_.packed[kSideC] && sum_boxes_ > 1;
    const double fewest =
        keeps_sums ? std::ceil(row_boxes_ / std::max(1.0, std::floor(l2_ / box_bytes_[kSideC])))
                   : 1;
    blocking_.elapsed_cycles = std::numeric_limits<double>::infinity();
    Consider(fewest, 1);
    if (threads == 1 || blocking_.cycles < kParallelCycles) return;
    for (const double factor : {threads, 4 * threads}) {
      Consider(std::min(row_boxes_, std::ceil(fewest / factor) * factor), 1);
    }
    if (sum_boxes_ > 1 && units_ * fewest < 4 * threads) {
      Consider(fewest, std::min(sum_boxes_, threads));
    }
  }

 private:
  // How many lines a vector of this side touches, on average.
  double LinesPerVector(Side side) const {
    if (blocking_.packed[side]) return 1;
    const int64_t lanes = LanesOf(blocking_.dtype, target_.isa);
    for (size_t i = blocking_.run_axes; i < axes_.size(); ++i) {
      if (axes_[i].stride[side] % lanes != 0) return 1 + 0.75 * vector_bytes_ / kCacheLineBytes;
    }
    return 1;
  }

  // Whether a box that is read in place is so spread out that it can't be kept close.
  bool IsScattered(Side side) const {
    return !blocking_.packed[side] && box_bytes_[side] > l1_ / 8 &&
           Real(ContiguousRun(axes_, side)) * element_bytes_ < std::min(box_bytes_[side], 4096.0);
  }

  double BroadcastCycles() {
    const double parts = complex_ ? 2 : 1;
    const double b_lines = LinesPerVector(kSideB);
    const double c_lines = LinesPerVector(kSideC);
    const bool a_along_depth = std::ranges::any_of(axes_, [](const Axis& axis) {
      return axis.role == Role::kDepth && axis.stride[kSideA] == 1 && axis.block >= 8;
    });
    const double a_penalty = IsScattered(kSideA) && !a_along_depth ? 1.3 : 1;
    const bool b_scattered = IsScattered(kSideB);
    double best = std::numeric_limits<double>::infinity();
    for (int vectors = 1; vectors <= kMaxTileVectors && vectors <= slots_; ++vectors) {
      const int most_rows = MaxTileRows(target_.isa, complex_, vectors);
      if (most_rows == 0) break;
      const double strips = std::ceil(slots_ / vectors);
      const double groups = std::ceil(rows_ / most_rows);
      const double width = slots_ / strips;
      const double height = rows_ / groups * parts;
      const bool box_is_near = slots_ * depth_ * vector_bytes_ < 0.6 * l1_;
      // Too many rows of C at once would be more streams than the prefetcher follows.
      const bool strips_outermost = !box_is_near && !b_scattered && groups > 1 &&
                                    width * depth_ * vector_bytes_ < 0.55 * l1_ &&
                                    (rows_ <= kMostStreams || blocking_.packed[kSideC]);
      const double loads = height + width * b_lines + 2;
      double step =
          std::max({height * width / 2, loads / 2, (height * width + loads + 1) / 4, 4.0});
      if (!box_is_near && !strips_outermost) {
        const double fetch = width * vector_bytes_ / kCacheLineBytes * kNearLineCycles * b_lines;
        step = std::max(step, fetch) + (b_scattered && groups > 1 ? 0.4 : 0.1) * fetch;
      }
      const double tile =
          depth_ * step * a_penalty + kTileCycles + height * width * (0.5 + c_lines);
      if (const double cycles = batch_ * strips * groups * tile; cycles < best) {
        best = cycles;
        blocking_.tile_vectors = vectors;
        blocking_.strips_outermost = strips_outermost;
      }
    }
    return best;
  }

  double LaneCycles() const {
    const double parts = complex_ ? 2 : 1;
    const double row_tiles = std::ceil(rows_ / MaxLaneTileRows(complex_));
    const double column_tiles = std::ceil(columns_ / MaxLaneTileColumns(target_.isa, complex_));
    const double height = rows_ / row_tiles;
    const double width = columns_ / column_tiles;
    const double loads = height * LinesPerVector(kSideA) + width * LinesPerVector(kSideB);
    double step =
        std::max((height * width * parts + (complex_ ? 2 * height : 0)) / 2, loads / 2 + 1);
    if (box_bytes_[kSideA] + box_bytes_[kSideB] > l1_) {
      const double spread = IsScattered(kSideA) || IsScattered(kSideB) ? 1.5 : 1;
      step = std::max(step, loads * vector_bytes_ / kCacheLineBytes * kNearLineCycles * spread);
    }
    const double tile =
        blocking_.form == KernelForm::kDot
            ? slots_ * std::max(step + 2, 4.0) + 8 + 6 * height * width * parts
            : slots_ * (depth_ * step + 3 + height * width * (1 + LinesPerVector(kSideC)));
    return row_tiles * column_tiles * (batch_ * tile + kTileCycles);
  }

  // The rows of a box that the kernel walks side by side.
  double StreamsOf(Side side, int64_t run) const {
    double streams = 1;
    for (const Axis& axis : axes_) {
      if (axis.role == Role::kDepth && std::abs(axis.stride[side]) >= run)
        streams *= Real(axis.block);
    }
    return streams;
  }

  // To bring in one box of a side, and to pack it if it is packed.
  double FetchCycles(Side side) const {
    const int64_t run = ContiguousRun(axes_, side);
    double run_bytes = Real(run) * element_bytes_;
    const bool packed = blocking_.packed[side];
    if (!packed && StreamsOf(side, run) > kMostStreams) {
      run_bytes = std::min(run_bytes, blocking_.tile_vectors * vector_bytes_);
    }
    const double bytes = ElementsOf(axes_, side) * element_bytes_;
    const double lines = box_bytes_[side] / kCacheLineBytes;
    double fetch = packed && bytes > l1_ / 2 ? lines * kNearLineCycles : 0;
    if (bytes > l2_ / 2) {
      const double starts = run_bytes < box_bytes_[side] ? box_bytes_[side] / run_bytes : 0.5;
      fetch = (lines + starts * kRunStartLines) * kFarLineCycles * (side == kSideC ? 1.3 : 1);
    }
    if (!packed) return fetch;
    const BoxLayout layout = LayoutOf(blocking_, side, target_.isa);
    double copy = 20 + EstimateCopyCycles(CopyOf(blocking_, axes_, side, layout, target_.isa));
    const double packed_bytes = Real(layout.packed_elements) * element_bytes_;
    if (packed_bytes > 0.6 * l1_) copy += packed_bytes / kCacheLineBytes * kNearLineCycles;
    return std::max(fetch, copy) + 0.3 * std::min(fetch, copy);
  }

  void Consider(double row_chunks, double sum_splits) {
    const double units = units_ * row_chunks * sum_splits;
    const auto is_constant = [&](Side side) {
      return std::ranges::all_of(
          axes_, [side](const Axis& axis) { return axis.stride[side] == 0 || axis.boxes() == 1; });
    };
    const PerSide<double> fetches = {
        is_constant(kSideA) ? 1 : boxes_,
        is_constant(kSideB) ? std::min(units, 4.0) : units_ * row_chunks * sum_boxes_,
        units_ * row_boxes_ * sum_splits};
    // The kernel's own reads overlap with its arithmetic, but packing doesn't.
    double overlapped = 0;
    double cycles = 0;
    for (const Side side : kSides) {
      (blocking_.packed[side] ? cycles : overlapped) += fetches[side] * fetch_cycles_[side];
    }
    if (row_boxes_ / row_chunks * box_bytes_[kSideC] > l2_ / 4) {
      overlapped +=
          (boxes_ - fetches[kSideC]) * box_bytes_[kSideC] / kCacheLineBytes * kFarLineCycles;
    }
    cycles += std::max(kernel_cycles_, overlapped) + 0.4 * std::min(kernel_cycles_, overlapped);

    double elapsed = cycles;
    if (target_.threads > 1 && cycles >= kParallelCycles) {
      elapsed *= std::min(1.0, (std::ceil(units / target_.threads) + 0.05) / units);
    }
    if (sum_splits > 1) {
      const double lines = ElementsOf(axes_, kSideC) * element_bytes_ / kCacheLineBytes;
      elapsed += 2000 + (sum_splits + 1) * lines * kFarLineCycles;
    }
    if (elapsed >= blocking_.elapsed_cycles) return;
    blocking_.row_chunks = static_cast<int64_t>(row_chunks);
    blocking_.sum_splits = static_cast<int64_t>(sum_splits);
    blocking_.cycles = cycles;
    blocking_.elapsed_cycles = elapsed;
  }

  Blocking& blocking_;
  const Axes& axes_;
  const Target& target_;
  double l1_;
  double l2_;
  double element_bytes_;
  double vector_bytes_;
  bool complex_;
  // Of one box.
  double rows_;
  double columns_;
  double depth_;
  double batch_;
  double slots_ = 1;
  PerSide<double> box_bytes_ = {};
  PerSide<double> fetch_cycles_ = {};
  // Of the step.
  double boxes_ = 1;
  double fill_ = 1;  // The mean size of a box, over that of a whole one.
  double sum_boxes_ = 1;
  double row_boxes_ = 1;
  double units_ = 1;
  double kernel_cycles_ = 0;
};

}  // namespace

void EstimateCycles(Blocking& blocking, const Target& target) { Model(blocking, target).Run(); }

}  // namespace einloom
