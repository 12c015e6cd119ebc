#include "engine/steps/block_shape.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace einloom {
namespace {

// A step with fewer multiply-adds than this takes less time than a wide search would.
constexpr double kSmallStep = 1 << 18;
// Whole tiles of every height that the broadcast kernel has, and enough to repay reading B.
constexpr int64_t kLeastRows = 24;
constexpr int64_t kMostRows = 20 * kLeastRows;
// Enough terms to repay loading and storing their sums.
constexpr int64_t kLeastDepth = 16;
constexpr int64_t kStreams = 4;
// Past these, a block's tables of offsets would crowd its data out of the first-level cache.
constexpr int64_t kMostLanes = 4096;
constexpr int64_t kMostOfRole = 512;

double Total(const Axes& axes, Role role) {
  double total = 1;
  for (const Axis& axis : axes) total *= axis.role == role ? static_cast<double>(axis.extent) : 1;
  return total;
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

}  // namespace

Role RoleIn(KernelForm form, const Axis& axis) {
  if (axis.summed()) return form == KernelForm::kDot ? Role::kLanes : Role::kDepth;
  if (axis.stride[kSideB] == 0) return Role::kRows;
  if (axis.stride[kSideA] == 0)
    return form == KernelForm::kBroadcast ? Role::kLanes : Role::kColumns;
  return form == KernelForm::kLanewise ? Role::kLanes : Role::kBatch;
}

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
  // By insertion, which is stable and allocates nothing.
  for (auto next = axes.begin(); next != axes.end(); ++next)
    std::rotate(std::ranges::upper_bound(axes.begin(), next, place(*next), {}, place), next,
                next + 1);
}

BlockShaper::BlockShaper(const Blocking& plain, const Axes* summed, const Target& target)
    : target_(target),
      summed_(summed),
      dtype_(plain.dtype),
      bytes_(ElementSize(plain.dtype)),
      lanes_(LanesOf(plain.dtype, target.isa)) {
  for (const Axis& axis : plain.axes) work_ *= static_cast<double>(axis.extent);
}

void BlockShaper::Shape(Blocking& blocking, const BlockWish& wish) const {
  SizeBlock(blocking, wish);
  ShareOut(blocking);
  KeepSum(blocking);
}

// A step that reads B once is bound by memory, which serves a few long streams much faster than
// one. So this makes a few elements of the outermost summed axis the innermost.
bool BlockShaper::SumFromSeveralPlaces(Blocking& blocking) const {
  Axes& axes = blocking.axes;
  const auto first = std::ranges::find(axes, Role::kDepth, &Axis::role);
  const auto count = std::ranges::count(axes, Role::kDepth, &Axis::role);
  if (summed_ != nullptr || count < 2 || Total(axes, Role::kRows) > 4 || !IsFar(blocking, kSideB))
    return false;
  std::rotate(first, first + count - 1, first + count);
  first->block = std::min(first->extent, kStreams);
  return true;
}

BlockWish BlockShaper::UsualWish() const {
  const Machine& machine = target_.machine;
  // A tile's rows of A take a third of the first-level cache.
  const int64_t deep = machine.l1_bytes / 3 / (8 * ElementSize(RealPartOf(dtype_)));
  if (work_ < kSmallStep) return {128, deep, machine.l1_bytes / 2};
  return {256, deep, machine.l2_bytes * 2 / 5 / 2};
}

std::vector<BlockWish> BlockShaper::Wishes(const Blocking& blocking) const {
  if (work_ < kSmallStep) return {UsualWish()};
  const int64_t deep = UsualWish().depth;
  const int64_t near = target_.machine.l1_bytes / 2;
  const int64_t far = target_.machine.l2_bytes * 2 / 5;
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

bool BlockShaper::IsFar(const Blocking& blocking, Side side) const {
  return HomeBytes(blocking, side) > static_cast<double>(target_.machine.l2_bytes) / 2;
}

// Whether it sums whole rows of a B that is far away, and does little else with it.
bool BlockShaper::ReadsOnce(const Blocking& blocking) const {
  const Axes& axes = blocking.axes;
  return blocking.form != KernelForm::kDot && IsFar(blocking, kSideB) &&
         Total(axes, Role::kRows) * Total(axes, Role::kColumns) == 1 &&
         Total(axes, Role::kDepth) >= kLeastDepth && ContiguousRun(axes, kSideB) >= lanes_ &&
         std::ranges::count(axes, Role::kLanes, &Axis::role) == 1;
}

void BlockShaper::KeepSum(Blocking& blocking) const {
  if (summed_ == nullptr) return;
  // The summed axes are together, since they have one role.
  auto axis = std::ranges::find_if(blocking.axes, &Axis::summed);
  for (Axis fixed : *summed_) {
    if (blocking.swapped) std::swap(fixed.stride[kSideA], fixed.stride[kSideB]);
    fixed.role = axis->role;
    *axis++ = fixed;
  }
}

void BlockShaper::SizeBlock(Blocking& blocking, const BlockWish& wish) const {
  Axes& axes = blocking.axes;
  for (const Side side : kSides) {
    GrowContiguousRun(
        axes, side,
        IsFar(blocking, side) ? wish.run_bytes / ElementSize(blocking.stored[side]) : lanes_,
        lanes_);
  }
  int64_t wanted_depth = wish.depth;
  if (ReadsOnce(blocking)) {
    // Whole rows make the block one stretch of memory, and its sums stay in the first-level cache.
    GrowRole(axes, Role::kLanes, target_.machine.l1_bytes / 4 / bytes_, lanes_);
    const int64_t rows = wish.cache_bytes / bytes_ / BlockSize(axes, Role::kLanes);
    wanted_depth = std::min(std::max(rows, kLeastDepth), wish.depth);
    // Memory serves only a few long rows of two operands side by side.
    if (blocking.form == KernelForm::kLanewise && rows < 2 * kLeastDepth &&
        2 * HomeBytes(blocking, kSideB) > static_cast<double>(target_.machine.l3_bytes))
      wanted_depth = kStreams;
  }
  GrowRole(axes, Role::kDepth, wanted_depth, 1);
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

// Whether a thread's part of C would have more lanes than rows. A square one reads the least.
bool BlockShaper::IsWide(const Axes& axes, double units) const {
  const double rows = Total(axes, Role::kRows) * std::min(units / target_.threads, 1.0);
  return target_.threads == 2 || static_cast<double>(BlockSize(axes, Role::kLanes)) > rows;
}

// Cuts finer where there are too few blocks to give each thread as many.
void BlockShaper::ShareOut(Blocking& blocking) const {
  const int threads = target_.threads;
  if (threads == 1 || work_ < kSmallStep / 8) return;
  Axes& axes = blocking.axes;
  // Parts of a long sum are whole stretches of memory, where parts of the lanes would share lines.
  if (blocking.may_split && ReadsOnce(blocking) && BlockCount(axes, Role::kDepth) >= 8 * threads)
    return;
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
               2 * Total(axes, Role::kLanes) >= Total(axes, Role::kRows) && IsWide(axes, units)) {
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

}  // namespace einloom
