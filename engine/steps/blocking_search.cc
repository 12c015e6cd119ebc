// Lists the ways to compute a product, and picks the one that the model finds fastest.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include "engine/steps/blocking.h"
#include "engine/steps/footprint.h"

namespace einloom {
namespace {

// A step with fewer multiply-adds than this takes less time than a wide search would.
constexpr double kSmallStep = 1 << 18;
// Whole tiles of every height that the broadcast kernel has, and enough to repay reading B.
constexpr int64_t kLeastRows = 24;
constexpr int64_t kMostRows = 20 * kLeastRows;
// Past these, a block's tables of offsets would crowd its data out of the first-level cache.
constexpr int64_t kMostLanes = 4096;
constexpr int64_t kMostOfRole = 512;
// The hardware's prefetchers gain little on a stretch under half a page.
constexpr int64_t kLeastFollowedBytes = 2048;

Role RoleIn(KernelForm form, const Axis& axis) {
  if (axis.summed()) return form == KernelForm::kDot ? Role::kLanes : Role::kDepth;
  if (axis.stride[kSideB] == 0) return Role::kRows;
  if (axis.stride[kSideA] == 0)
    return form == KernelForm::kBroadcast ? Role::kLanes : Role::kColumns;
  return form == KernelForm::kLanewise ? Role::kLanes : Role::kBatch;
}

double Total(const Axes& axes, Role role) {
  double total = 1;
  for (const Axis& axis : axes) total *= axis.role == role ? static_cast<double>(axis.extent) : 1;
  return total;
}

// Gives each axis its role. Lanes follow the order of `leader`, and each other role follows that of
// the largest tensor that has it.
void AssignRoles(Blocking& blocking, Side leader) {
  Axes& axes = blocking.axes;
  PerSide<double> sizes;
  for (const Side side : kSides) sizes[side] = ElementsOf(axes, side);
  for (Axis& axis : axes) axis.role = RoleIn(blocking.form, axis);
  const auto place = [&](const Axis& axis) {
    Side side = leader;
    for (const Side other : kSides) {
      const bool larger = axis.role != Role::kLanes && sizes[other] > sizes[side];
      if (axis.stride[other] != 0 && (larger || axis.stride[side] == 0)) side = other;
    }
    return std::pair(axis.role, std::abs(axis.stride[side]));
  };
  std::ranges::stable_sort(axes, {}, place);
}

// Raises the blocks of a role, innermost first, until its block holds about `wanted` elements.
void GrowRole(Axes& axes, Role role, int64_t wanted, int64_t unit) {
  int64_t inner = 1;
  for (Axis& axis : axes) {
    if (axis.role != role) continue;
    GrowBlock(axis, wanted / (BlockSize(axes, role) / axis.block), unit / std::gcd(unit, inner));
    if (axis.block < axis.extent) return;
    inner *= axis.block;
  }
}

// What a block should hold.
struct BlockWish {
  int64_t run_bytes;    // In a row, of each tensor that is too large for the cache.
  int64_t depth;        // Summed elements, but for those along the lanes.
  int64_t cache_bytes;  // Of the operands that the kernel reads again and again.
};

class Search {
 public:
  Search(const Product& product, const Target& target, std::function<void(const Blocking&)> visit)
      : product_(product),
        target_(target),
        visit_(std::move(visit)),
        bytes_(ElementSize(product.dtype)),
        lanes_(LanesOf(product.dtype, target.isa)) {
    for (const Axis& axis : product.axes) work_ *= static_cast<double>(axis.extent);
  }

  // Tries few shapes of block.
  Search& Roughly() {
    rough_ = true;
    return *this;
  }

  // Tries only blocks that cut the sum as these axes do, whose strides are the product's.
  Search& SummingAs(const Axes& summed, bool along_lanes) {
    summed_ = &summed;
    sums_along_lanes_ = along_lanes;
    return *this;
  }

  void Run() {
    // The last is tried even with no axis for its lanes, so that there is always a candidate.
    TryForm(KernelForm::kBroadcast, true);
    TryForm(KernelForm::kLanewise, false);
    TryForm(KernelForm::kDot, false);
    TryForm(KernelForm::kBroadcast, false);
  }

 private:
  void TryForm(KernelForm form, bool swapped) {
    if (summed_ != nullptr && sums_along_lanes_ != (form == KernelForm::kDot)) return;
    Blocking blocking{.dtype = product_.dtype,
                      .form = form,
                      .swapped = swapped,
                      .axes = product_.axes,
                      .far_bytes = product_.far_bytes};
    if (swapped) {
      std::swap(blocking.far_bytes[kSideA], blocking.far_bytes[kSideB]);
      for (Axis& axis : blocking.axes) std::swap(axis.stride[kSideA], axis.stride[kSideB]);
    }
    const auto is_lane = [form](const Axis& axis) { return RoleIn(form, axis) == Role::kLanes; };
    const bool is_last = form == KernelForm::kBroadcast && !swapped;
    if (std::ranges::none_of(blocking.axes, is_lane) && (found_ || !is_last)) return;
    found_ = true;
    std::vector<Axes> seen;
    for (const Side leader : {kSideC, kSideB, kSideA}) {
      if (!IsVectorSide(form, leader)) continue;
      AssignRoles(blocking, leader);
      for (const BlockWish& wish : Wishes(blocking)) {
        Blocking blocked = blocking;
        SizeBlock(blocked, wish);
        ShareOut(blocked);
        KeepSum(blocked);
        if (IsNew(blocked.axes, seen)) TryPacking(blocked);
        if (SumFromSeveralPlaces(blocked) && IsNew(blocked.axes, seen)) TryPacking(blocked);
      }
    }
  }

  // A step that reads B once is bound by memory, which serves a few long streams much faster than
  // one. So this makes a few elements of the outermost summed axis the innermost.
  bool SumFromSeveralPlaces(Blocking& blocking) const {
    constexpr int64_t kStreams = 4;
    Axes& axes = blocking.axes;
    const auto first = std::ranges::find(axes, Role::kDepth, &Axis::role);
    const auto count = std::ranges::count(axes, Role::kDepth, &Axis::role);
    if (summed_ != nullptr || count < 2 || Total(axes, Role::kRows) > 4 || !IsFar(blocking, kSideB))
      return false;
    std::rotate(first, first + count - 1, first + count);
    first->block = std::min(first->extent, kStreams);
    return true;
  }

  static bool IsNew(const Axes& axes, std::vector<Axes>& seen) {
    const auto same = [](const Axis& x, const Axis& y) {
      return x.stride == y.stride && x.block == y.block;
    };
    for (const Axes& other : seen) {
      if (std::ranges::equal(axes, other, same)) return false;
    }
    seen.push_back(axes);
    return true;
  }

  std::vector<BlockWish> Wishes(const Blocking& blocking) const {
    const Machine& machine = target_.machine;
    // A tile's rows of A take a third of the first-level cache.
    const int64_t deep = machine.l1_bytes / 3 / (8 * ElementSize(RealPartOf(product_.dtype)));
    const int64_t near = machine.l1_bytes / 2;
    const int64_t far = machine.l2_bytes * 2 / 5;
    if (work_ < kSmallStep) return {{128, deep, near}};
    if (rough_) return {{256, deep, far / 2}};
    std::vector<int64_t> depths = {deep};
    double depth = Total(blocking.axes, Role::kDepth);
    if (summed_ != nullptr) depth = 0;
    // A shallow block has long runs of B, and strips that stay close.
    if (depth > 48) depths.push_back(32);
    if (depth > 128) depths.push_back(96);
    if (depth > 1.25 * static_cast<double>(deep)) depths.push_back(2 * deep);
    std::vector<BlockWish> wishes;
    for (const int64_t run_bytes : {32, 64, 256, 1024}) {
      for (const int64_t block_depth : depths) {
        for (const int64_t cache : {near, far / 4, far / 2, far})
          wishes.push_back({run_bytes, block_depth, cache});
      }
    }
    return wishes;
  }

  bool IsFar(const Blocking& blocking, Side side) const {
    return HomeBytes(blocking, side) > static_cast<double>(target_.machine.l2_bytes) / 2;
  }

  void KeepSum(Blocking& blocking) const {
    if (summed_ == nullptr) return;
    // The summed axes are together, since they have one role.
    auto axis = std::ranges::find_if(blocking.axes, &Axis::summed);
    for (Axis fixed : *summed_) {
      if (blocking.swapped) std::swap(fixed.stride[kSideA], fixed.stride[kSideB]);
      fixed.role = axis->role;
      *axis++ = fixed;
    }
  }

  void SizeBlock(Blocking& blocking, const BlockWish& wish) const {
    Axes& axes = blocking.axes;
    for (const Side side : kSides) {
      GrowContiguousRun(axes, side, IsFar(blocking, side) ? wish.run_bytes / bytes_ : lanes_,
                        lanes_);
    }
    GrowRole(axes, Role::kDepth, wish.depth, 1);
    KeepSum(blocking);
    const int64_t depth = BlockSize(axes, Role::kDepth);
    const int64_t room = wish.cache_bytes / bytes_ / BlockSize(axes, Role::kBatch);
    if (blocking.form == KernelForm::kBroadcast) {
      const int64_t strip = lanes_ * (target_.isa == Isa::kAvx512 ? 3 : 2);
      GrowRole(axes, Role::kRows, kLeastRows, 8);
      const int64_t across = std::max(depth, BlockSize(axes, Role::kRows));
      GrowRole(axes, Role::kLanes, std::max(room / across, 4 * lanes_), strip);
      // Two blocks each of A and C, this one and the next, share the cache with B's.
      const int64_t width = depth + BlockSize(axes, Role::kLanes);
      const int64_t most = std::min(room, target_.machine.l2_bytes / 12 / bytes_);
      GrowRole(axes, Role::kRows, std::min<int64_t>(most / width, kMostRows), kLeastRows);
    } else {
      const int64_t edge = wish.cache_bytes > target_.machine.l1_bytes ? 36 : 12;
      GrowRole(axes, Role::kRows, edge, 4);
      GrowRole(axes, Role::kColumns, edge, 12);
      const int64_t vectors =
          depth * (BlockSize(axes, Role::kRows) + BlockSize(axes, Role::kColumns));
      GrowRole(axes, Role::kLanes, std::clamp<int64_t>(room / vectors, lanes_, kMostLanes), lanes_);
    }
    // A block that is still small takes in more, to spread the cost of starting it.
    for (const Role role : {Role::kColumns, Role::kRows, Role::kBatch}) {
      int64_t elements = 0;
      for (const Side side : kSides) elements += BlockElementsOf(axes, side);
      const int64_t factor = target_.machine.l1_bytes / 2 / bytes_ / elements;
      GrowRole(axes, role, std::min<int64_t>(BlockSize(axes, role) * factor, kMostOfRole), 4);
    }
  }

  // Cuts finer where there are too few blocks to give each thread as many.
  void ShareOut(Blocking& blocking) const {
    const int threads = target_.threads;
    if (threads == 1 || work_ < kSmallStep / 8) return;
    Axes& axes = blocking.axes;
    const bool free_lanes = blocking.form != KernelForm::kDot;
    for (int attempt = 0; attempt < 2 * threads; ++attempt) {
      const double units = BlockCount(axes, Role::kBatch) * BlockCount(axes, Role::kColumns) *
                           (free_lanes ? BlockCount(axes, Role::kLanes) : 1);
      if (units >= 8 * threads || static_cast<int>(units) % threads == 0) return;
      Role role = Role::kRows;
      if (BlockSize(axes, Role::kBatch) > 1) {
        role = Role::kBatch;
      } else if (BlockSize(axes, Role::kColumns) > 4) {
        role = Role::kColumns;
      } else if (free_lanes && BlockSize(axes, Role::kLanes) >= 6 * lanes_ &&
                 2 * Total(axes, Role::kLanes) >= Total(axes, Role::kRows)) {
        role = Role::kLanes;
      } else if (const double blocks = units * BlockCount(axes, Role::kRows);
                 blocks >= 8 * threads || static_cast<int>(blocks) % threads == 0 ||
                 BlockSize(axes, Role::kRows) < 16) {
        return;
      }
      const auto axis = std::find_if(axes.rbegin(), axes.rend(), [role](const Axis& candidate) {
        return candidate.role == role && candidate.block > 1;
      });
      const int64_t block = CeilDiv(axis->extent, axis->blocks() + 1);
      const int64_t rounded = RoundUp(block, role == Role::kLanes ? lanes_ : 1);
      axis->block = rounded < axis->block ? rounded : std::min(block, axis->block - 1);
    }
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

  void TryPacking(Blocking& blocking) const {
    const int choices = blocking.form == KernelForm::kDot ? 4 : 8;
    for (int choice = 0; choice < choices; ++choice) {
      blocking.packed = {(choice & 1) != 0, (choice & 2) != 0, (choice & 4) != 0};
      const bool scalar_a = !IsVectorSide(blocking.form, kSideA);
      if (scalar_a && blocking.packed[kSideA] &&
          BlockElementsOf(blocking.axes, kSideA) * bytes_ < target_.machine.l1_bytes / 16) {
        continue;
      }
      if (!FindRun(blocking)) continue;
      // Panels are the better layout, unless they make the copy much slower.
      const bool may_have_panels = blocking.form != KernelForm::kDot && blocking.packed[kSideB] &&
                                   (scalar_a || blocking.packed[kSideA]);
      blocking.panels = may_have_panels;
      TryFetching(blocking);
      blocking.panels = false;
      if (may_have_panels && blocking.run_axes > 1 && blocking.axes[0].block % lanes_ != 0)
        TryFetching(blocking);
    }
  }

  void TryFetching(Blocking& blocking) const {
    const auto footprint = [&](Side side) { return FootprintOf(blocking.axes, side, bytes_); };
    // A lanewise tile writes one vector to each of its rows and columns in turn.
    const bool finishes_lines =
        blocking.form != KernelForm::kDot &&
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
      far[side] = IsFar(blocking, side);
      broken[side] = far[side] && footprint(side).stretch_bytes < kLeastFollowedBytes;
    }
    for (const bool streams : {false, true}) {
      if (streams && !may_stream) break;
      blocking.streams = streams;
      for (const PerSide<bool>& prefetched : {far, broken}) {
        blocking.prefetched = prefetched;
        EstimateCycles(blocking, target_);
        if (std::isfinite(blocking.cycles)) visit_(blocking);
        if (far == broken || rough_) break;
      }
    }
  }

  const Product& product_;
  const Target& target_;
  std::function<void(const Blocking&)> visit_;
  int64_t bytes_;
  int64_t lanes_;
  double work_ = 1;
  bool found_ = false;
  bool rough_ = false;
  const Axes* summed_ = nullptr;
  bool sums_along_lanes_ = false;
};

}  // namespace

Blocking ChooseBlocking(const Product& product, const Target& target) {
  Blocking best{.elapsed_cycles = std::numeric_limits<double>::infinity()};
  Search(product, target, [&](const Blocking& candidate) {
    if (candidate.elapsed_cycles < best.elapsed_cycles) best = candidate;
  }).Run();
  return best;
}

double RoughCycles(const Product& product, const Target& target) {
  double best = std::numeric_limits<double>::infinity();
  Search(product, target,
         [&](const Blocking& candidate) { best = std::min(best, candidate.elapsed_cycles); })
      .Roughly()
      .Run();
  return best;
}

void VisitBlockingsThatSumAs(const Blocking& model, const Target& target,
                             const std::function<void(const Blocking&)>& visit) {
  Product product{UnswappedAxes(model), model.dtype, model.far_bytes};
  if (model.swapped) std::swap(product.far_bytes[kSideA], product.far_bytes[kSideB]);
  Axes summed;
  for (Axis& axis : product.axes) {
    if (axis.summed()) summed.push_back(axis);
    axis.block = 1;
  }
  Search(product, target, visit).SummingAs(summed, model.form == KernelForm::kDot).Run();
}

std::vector<Blocking> CandidateBlockings(const Product& product, const Target& target) {
  std::vector<Blocking> all;
  Search(product, target, [&](const Blocking& candidate) { all.push_back(candidate); }).Run();
  return all;
}

}  // namespace einloom
