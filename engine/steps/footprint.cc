#include "engine/steps/footprint.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "engine/core/memory_pool.h"
#include "engine/kernels/lookahead.h"

namespace einloom {
namespace {

constexpr int64_t kLargestSpacing = int64_t{1} << 30;

int64_t PowerOfTwoIn(int64_t bits) {
  bits |= kLargestSpacing;
  return bits & -bits;
}

// Calls `apart` with each axis of the block that separates stretches, the shortest stride first.
template <typename Visit>
Footprint Measure(std::span<const Axis> axes, Side side, int64_t element_bytes,
                  const Visit& apart) {
  // A block has under 2^63 elements, so no more axes than this are longer than 1 in it.
  std::array<const Axis*, 64> sorted;
  size_t count = 0;
  int64_t steps = 0;
  for (const Axis& axis : axes) {
    if (axis.block < axis.extent) steps |= axis.block * axis.stride[side] * element_bytes;
    if (axis.block > 1 && axis.stride[side] != 0) sorted[count++] = &axis;
  }
  const auto bytes_of = [&](const Axis* axis) {
    return std::abs(axis->stride[side]) * element_bytes;
  };
  std::ranges::sort(std::span(sorted).first(count), {}, bytes_of);
  Footprint footprint{element_bytes};
  int64_t distances = 0;
  for (const Axis* axis : std::span(sorted).first(count)) {
    if (footprint.stretches == 1 && bytes_of(axis) < footprint.stretch_bytes + kCacheLineBytes) {
      footprint.stretch_bytes += (axis->block - 1) * bytes_of(axis);
    } else {
      footprint.stretches *= axis->block;
      distances |= bytes_of(axis);
      apart(*axis);
    }
  }
  footprint.spacing = PowerOfTwoIn(distances);
  footprint.alignment = PowerOfTwoIn(distances | steps);
  return footprint;
}

}  // namespace

double Footprint::Lines() const {
  const int64_t unit = std::min(alignment, kCacheLineBytes);
  return static_cast<double>(stretches) *
         static_cast<double>(RoundUp(stretch_bytes, unit) + kCacheLineBytes - unit) /
         kCacheLineBytes;
}

double Footprint::RoomIn(int64_t way_bytes) const {
  const double bytes = Lines() * kCacheLineBytes;
  return std::max(
      bytes, static_cast<double>(stretches) * static_cast<double>(std::min(spacing, way_bytes)));
}

bool Footprint::HasWholeLines() const {
  return alignment >= kCacheLineBytes && stretch_bytes % kCacheLineBytes == 0;
}

Footprint FootprintOf(std::span<const Axis> axes, Side side, int64_t element_bytes) {
  return Measure(axes, side, element_bytes, [](const Axis& /*axis*/) {});
}

LineTable::LineTable(std::span<const Axis> axes, Side side, int64_t element_bytes) {
  int64_t lowest = 0;
  for (const Axis& axis : axes)
    lowest += std::min<int64_t>(axis.stride[side], 0) * (axis.block - 1) * element_bytes;
  std::vector<int64_t> starts = {lowest};
  const Footprint footprint = Measure(axes, side, element_bytes, [&](const Axis& axis) {
    const size_t inner = starts.size();
    for (size_t from = 0; from < inner * (axis.block - 1); ++from)
      starts.push_back(starts[from] + std::abs(axis.stride[side]) * element_bytes);
  });
  if (std::max(-lowest, starts.back() + footprint.stretch_bytes) / kLookaheadUnit > INT32_MAX)
    return;
  const bool keeps_alignment =
      footprint.spacing >= kCacheLineBytes && lowest % kCacheLineBytes == 0;
  for (const int64_t start : starts) {
    const int64_t last = start + footprint.stretch_bytes - kLookaheadUnit;
    for (int64_t at = start; at < last + kCacheLineBytes; at += kCacheLineBytes) {
      anywhere_.push_back(static_cast<int32_t>(std::min(at, last) / kLookaheadUnit));
      if (keeps_alignment && at <= last) aligned_.push_back(anywhere_.back());
    }
  }
}

void LineTable::Repeat(int64_t count, int64_t step_bytes) {
  if (step_bytes % kCacheLineBytes != 0) aligned_.clear();
  for (std::vector<int32_t>* lines : {&anywhere_, &aligned_}) {
    const size_t own = lines->size();
    // An offset that wraps only asks for a line in vain.
    for (size_t i = 0; i < own * (count - 1); ++i)
      lines->push_back(static_cast<int32_t>((*lines)[i % own] + static_cast<int64_t>(i / own + 1) *
                                                                    step_bytes / kLookaheadUnit));
  }
}

std::span<const int32_t> LineTable::For(const std::byte* block) const {
  return !aligned_.empty() && reinterpret_cast<uintptr_t>(block) % kCacheLineBytes == 0 ? aligned_
                                                                                        : anywhere_;
}

}  // namespace einloom
