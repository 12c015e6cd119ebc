// Lists the ways to compute a product, and picks the one that the model finds fastest.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <limits>
#include <span>
#include <utility>

#include "engine/steps/block_shape.h"
#include "engine/steps/blocking.h"
#include "engine/steps/footprint.h"

namespace einloom {
namespace {

// The hardware's prefetchers gain little on a stretch under half a page.
constexpr int64_t kLeastFollowedBytes = 2048;
// A search may take this share of the time of the runs that it is for.
constexpr double kShareOfSearch = 0.06;
constexpr double kCyclesOfEstimate = 4000;

Blocking Swapped(Blocking blocking) {
  blocking.swapped = !blocking.swapped;
  std::swap(blocking.far_bytes[kSideA], blocking.far_bytes[kSideB]);
  std::swap(blocking.stored[kSideA], blocking.stored[kSideB]);
  for (Axis& axis : blocking.axes) std::swap(axis.stride[kSideA], axis.stride[kSideB]);
  return blocking;
}

// Cuts the longest summed axis into planes, if there are kernels that take several terms at once.
bool TakeTermsTogether(Blocking& blocking, const Target& target) {
  const KernelRow* row = FindKernels(
      {blocking.stored[kSideA], blocking.stored[kSideB], blocking.dtype}, target.isa, target.dots);
  if (row == nullptr || row->terms() == 1 || blocking.axes.empty()) return false;
  const auto length = [](const Axis& axis) {
    return axis.summed() && axis.stride[kSideA] != 0 && axis.stride[kSideB] != 0 ? axis.extent : 0;
  };
  Axis& axis = *std::ranges::max_element(blocking.axes, {}, length);
  const int64_t terms = row->terms();
  if (length(axis) < terms * terms) return false;
  blocking.kernels = row;
  blocking.repeated_terms = RoundUp(axis.extent, terms) - axis.extent;
  axis.extent = CeilDiv(axis.extent, terms);
  axis.mark = 1;
  return true;
}

bool IsElementwise(const Axes& axes) {
  return std::ranges::all_of(axes, [](const Axis& axis) { return axis.role == Role::kLanes; });
}

// A set of choices of the sides to pack. Each choice has a bit for each side.
using Packings = uint8_t;
constexpr Packings kAllPackings = 0xff;
constexpr Packings kLeastPackings = 0;  // Those in which no packed side could be used in place.

int ChoiceOf(const PerSide<bool>& packed) {
  return (packed[kSideA] ? 1 : 0) + (packed[kSideB] ? 2 : 0) + (packed[kSideC] ? 4 : 0);
}

class Search {
 public:
  using Visitor = std::function<void(const Blocking&)>;

  Search(const Product& product, const Target& target, Visitor visit = nullptr)
      : Search({.dtype = product.dtype,
                .stored = product.stored,
                .kernels = FindKernels(
                    {product.dtype, product.dtype, product.dtype, product.semiring}, target.isa),
                .axes = product.axes,
                .far_bytes = product.far_bytes,
                .may_split = !product.sum},
               product.sum ? &*product.sum : nullptr, false, target, std::move(visit)) {}

  // With `summed`, it tries only blocks that cut the sum as those axes do, with the same kernels.
  Search(const Blocking& plain, const Axes* summed, bool sums_along_lanes, const Target& target,
         Visitor visit)
      : target_(target),
        visit_(std::move(visit)),
        shaper_(plain, summed, target),
        bytes_(ElementSize(plain.dtype)),
        lanes_(LanesOf(plain.dtype, target.isa)),
        summed_(summed),
        sums_along_lanes_(sums_along_lanes) {
    outlines_.reserve(kUsualOutlines);
    AddForm(Swapped(plain), KernelForm::kBroadcast);
    AddForm(plain, KernelForm::kLanewise);
    AddForm(plain, KernelForm::kDot);
    AddForm(plain, KernelForm::kBroadcast);
  }

  // Tries one shape of block.
  Search& Roughly() {
    prefetches_all_ = true;
    for (Outline& outline : outlines_) Try(outline, shaper_.UsualWish(), kAllPackings);
    return *this;
  }

  Search& Fully() {
    for (Outline& outline : outlines_) {
      for (const BlockWish& wish : shaper_.Wishes(outline.blocking))
        Try(outline, wish, kAllPackings);
    }
    return *this;
  }

  // From the likeliest to the least likely, for as long as so many runs repay it. It counts its
  // work and reads no clock, so the same product always gets the same blocking.
  Search& ForRuns(double runs) {
    if (std::isinf(runs)) return Fully();
    prefetches_all_ = true;
    for (Outline& outline : outlines_) Try(outline, shaper_.UsualWish(), kLeastPackings);
    const auto affords = [&] {
      return estimates_ * kCyclesOfEstimate < kShareOfSearch * runs * best_.elapsed_cycles;
    };
    if (!affords()) return *this;
    std::ranges::stable_sort(outlines_, {}, &Outline::least);
    for (Outline& outline : outlines_) {
      if (affords() && outline.least < 3 * best_.elapsed_cycles)
        Try(outline, shaper_.UsualWish(), kAllPackings);
    }
    prefetches_all_ = false;
    std::ranges::stable_sort(outlines_, {}, &Outline::least);
    // Each of a wish's parts in turn, with the best packing so far.
    Outline& first = outlines_.front();
    const std::vector<BlockWish> wishes = shaper_.Wishes(first.blocking);
    for (const auto part : {&BlockWish::cache_bytes, &BlockWish::run_bytes, &BlockWish::depth}) {
      const BlockWish from = best_wish_;
      for (const BlockWish& wish : wishes) {
        BlockWish varied = from;
        varied.*part = wish.*part;
        if (wish == varied && wish != from && affords())
          Try(first, wish, static_cast<Packings>(1 << ChoiceOf(best_.packed)));
      }
    }
    for (Outline& outline : outlines_) {
      for (const BlockWish& wish : shaper_.Wishes(outline.blocking)) {
        if (!affords()) return *this;
        Try(outline, wish, kAllPackings);
      }
    }
    return *this;
  }

  Blocking& best() { return best_; }

 private:
  static constexpr size_t kUsualOutlines = 8;

  // A form, and the axes' roles and order.
  struct Outline {
    Blocking blocking;
    double least = std::numeric_limits<double>::infinity();
    std::vector<Axes> seen;  // With all packings.
  };

  void AddForm(const Blocking& plain, KernelForm form) {
    if (summed_ != nullptr && sums_along_lanes_ != (form == KernelForm::kDot)) return;
    if (plain.kernels->terms() > 1 && (form != KernelForm::kBroadcast || !HasKernels(plain)))
      return;
    const auto is_lane = [form](const Axis& axis) { return RoleIn(form, axis) == Role::kLanes; };
    // The last is tried even with no axis for its lanes, so that there is always a candidate.
    const bool is_last = form == KernelForm::kBroadcast && !plain.swapped;
    if (std::ranges::none_of(plain.axes, is_lane) && (!outlines_.empty() || !is_last)) return;
    Blocking blocking = plain;
    blocking.form = form;
    const size_t first = outlines_.size();
    for (const Side leader : {kSideC, kSideB, kSideA}) {
      if (!IsVectorSide(form, leader)) continue;
      AssignRoles(blocking, leader);
      const auto is_same = [&](const Outline& other) {
        return AreAlike(other.blocking.axes, blocking.axes);
      };
      if (std::ranges::any_of(std::span(outlines_).subspan(first), is_same)) continue;
      outlines_.push_back({blocking});
    }
    if (form != KernelForm::kBroadcast || summed_ != nullptr || plain.stored[kSideA] == plain.dtype)
      return;
    for (size_t i = first, end = outlines_.size(); i < end; ++i) {
      blocking = outlines_[i].blocking;
      if (TakeTermsTogether(blocking, target_)) outlines_.push_back({blocking});
    }
  }

  bool HasKernels(const Blocking& blocking) const {
    return blocking.kernels ==
           FindKernels({blocking.stored[kSideA], blocking.stored[kSideB], blocking.dtype},
                       target_.isa, target_.dots);
  }

  void Try(Outline& outline, const BlockWish& wish, Packings packings) {
    outline_ = &outline;
    wish_ = wish;
    trial_ = outline.blocking;
    shaper_.Shape(trial_, wish);
    const auto is_new = [&] {
      return packings != kAllPackings || IsNew(trial_.axes, outline.seen);
    };
    if (is_new()) TryPacking(trial_, packings);
    if (shaper_.SumFromSeveralPlaces(trial_) && is_new()) TryPacking(trial_, packings);
  }

  void Estimate(Blocking& blocking) {
    ++estimates_;
    EstimateCycles(blocking, target_);
    if (!std::isfinite(blocking.cycles)) return;
    if (visit_) visit_(blocking);
    outline_->least = std::min(outline_->least, blocking.elapsed_cycles);
    if (blocking.elapsed_cycles >= best_.elapsed_cycles) return;
    best_ = blocking;
    best_wish_ = wish_;
  }

  static bool AreAlike(const Axes& first, const Axes& second) {
    return std::ranges::equal(first, second, [](const Axis& x, const Axis& y) {
      return x.stride == y.stride && x.block == y.block;
    });
  }

  static bool IsNew(const Axes& axes, std::vector<Axes>& seen) {
    if (std::ranges::any_of(seen, [&](const Axes& other) { return AreAlike(axes, other); }))
      return false;
    seen.push_back(axes);
    return true;
  }

  // Sets the run of lanes. False if a side that is used in place is not contiguous along it.
  bool FindRun(Blocking& blocking) const {
    const Axes& axes = blocking.axes;
    const auto in_place = [&](Side side) {
      return IsVectorSide(blocking.form, side) && !blocking.packed[side];
    };
    int64_t length = 1;
    for (blocking.run_axes = 0; blocking.run_axes < axes.size();) {
      const Axis& axis = axes[blocking.run_axes];
      const auto breaks = [&](Side side) { return in_place(side) && axis.stride[side] != length; };
      if (axis.role != Role::kLanes) break;
      if (std::ranges::any_of(kSides, breaks)) {
        if (length == 1) return false;
        break;
      }
      length *= axis.block;
      ++blocking.run_axes;
      if (axis.block < axis.extent) break;
    }
    // The last vector of a run overlaps the one before it, so that no load leaves the tensor.
    return length >= lanes_ || !(in_place(kSideA) || in_place(kSideB));
  }

  void TryPacking(Blocking& blocking, Packings packings) {
    const int forced = ChoiceOf({blocking.stored[kSideA] != blocking.dtype,
                                 blocking.stored[kSideB] != blocking.dtype,
                                 blocking.stored[kSideC] != blocking.dtype});
    const bool scalar_a = !IsVectorSide(blocking.form, kSideA);
    const bool small_a =
        BlockElementsOf(blocking.axes, kSideA) * bytes_ < target_.machine.l1_bytes / 16;
    const int needless =
        ChoiceOf({scalar_a && small_a, false, blocking.form == KernelForm::kDot}) & ~forced;
    Packings needless_choices = 0;
    for (int choice = 0; choice < 8; ++choice) {
      if ((choice & forced) != forced || (choice & needless) != 0 ||
          ((packings == kLeastPackings ? ~needless_choices : packings) >> choice & 1) == 0)
        continue;
      blocking.packed = {(choice & 1) != 0, (choice & 2) != 0, (choice & 4) != 0};
      if (!FindRun(blocking)) continue;
      for (int more = 0; more < 8; ++more) needless_choices |= 1 << (choice | more);
      // Panels are the better layout, unless they make the copy much slower.
      const bool may_have_panels =
          blocking.form != KernelForm::kDot && blocking.packed[kSideB] &&
          (scalar_a || (blocking.packed[kSideA] && !IsElementwise(blocking.axes)));
      blocking.panels = may_have_panels;
      TryFetching(blocking);
      blocking.panels = false;
      if (may_have_panels && blocking.run_axes > 1 && blocking.axes[0].block % lanes_ != 0)
        TryFetching(blocking);
    }
  }

  bool IsCrowded(const Footprint& footprint) const {
    return footprint.RoomIn(target_.machine.l2_bytes / 8) >
           static_cast<double>(target_.machine.l2_bytes) / 2;
  }

  void TryFetching(Blocking& blocking) {
    const auto footprint = [&](Side side) {
      return FootprintOf(blocking.axes, side, ElementSize(blocking.stored[side]));
    };
    // A lanewise tile writes one vector to each of its rows and columns in turn.
    const bool finishes_lines =
        blocking.form != KernelForm::kDot && blocking.stored[kSideC] == blocking.dtype &&
        (blocking.form == KernelForm::kBroadcast || blocking.packed[kSideC] ||
         target_.isa == Isa::kAvx512 ||
         BlockSize(blocking.axes, Role::kRows) * BlockSize(blocking.axes, Role::kColumns) == 1);
    const bool may_stream =
        HomeBytes(blocking, kSideC) > 4.0 * static_cast<double>(target_.machine.l2_bytes) &&
        finishes_lines && BlockCount(blocking.axes, Role::kDepth) == 1 &&
        footprint(kSideC).HasWholeLines();
    PerSide<bool> far = {};
    PerSide<bool> broken = {};  // Too much for the hardware's prefetchers.
    for (const Side side : kSides) {
      far[side] = shaper_.IsFar(blocking, side);
      broken[side] = far[side] && footprint(side).stretch_bytes < kLeastFollowedBytes;
    }
    for (const bool streams : {false, true}) {
      if (streams && !may_stream) break;
      blocking.streams = streams;
      for (const PerSide<bool>& prefetched : {far, broken}) {
        blocking.prefetched = prefetched;
        Estimate(blocking);
        if (far == broken || prefetches_all_) break;
      }
      if (blocking.form != KernelForm::kBroadcast || blocking.kernels->terms() > 1) continue;
      blocking.prefetched = far;
      for (const Side side : {kSideA, kSideB}) {
        if (!far[side] || !blocking.packed[side] || !IsCrowded(footprint(side)) ||
            !AxisOfPieces(blocking, side))
          continue;
        blocking.pipelined = side;
        Estimate(blocking);
        blocking.pipelined.reset();
      }
    }
  }

  const Target& target_;
  Visitor visit_;
  BlockShaper shaper_;
  int64_t bytes_;
  int64_t lanes_;
  const Axes* summed_;
  bool sums_along_lanes_;
  std::vector<Outline> outlines_;
  bool prefetches_all_ = false;  // That is far away, in place of also trying less.

  // What is being tried.
  Outline* outline_ = nullptr;
  BlockWish wish_ = {};
  Blocking trial_;

  double estimates_ = 0;
  Blocking best_{.elapsed_cycles = std::numeric_limits<double>::infinity()};
  BlockWish best_wish_ = {};
};

}  // namespace

Blocking ChooseBlocking(const Product& product, const Target& target) {
  return std::move(Search(product, target).ForRuns(product.runs).best());
}

double RoughCycles(const Product& product, const Target& target) {
  return Search(product, target).Roughly().best().elapsed_cycles;
}

void VisitBlockingsThatSumAs(const Blocking& model, const Target& target,
                             const std::function<void(const Blocking&)>& visit) {
  Blocking plain = model.swapped ? Swapped(model) : model;
  plain.may_split = model.sum_splits > 1;
  Axes summed;
  for (Axis& axis : plain.axes) {
    if (axis.summed()) summed.push_back(axis);
    axis.block = 1;
  }
  Search(plain, &summed, model.form == KernelForm::kDot, target, visit).Fully();
}

std::vector<Blocking> CandidateBlockings(const Product& product, const Target& target) {
  std::vector<Blocking> all;
  Search(product, target, [&](const Blocking& candidate) { all.push_back(candidate); }).Fully();
  return all;
}

}  // namespace einloom
