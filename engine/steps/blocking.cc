// The geometry that follows from a Blocking.
#include "engine/steps/blocking.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "engine/core/memory_pool.h"

namespace einloom {

int64_t BlockSize(const Axes& axes, Role role) {
  int64_t size = 1;
  for (const Axis& axis : axes) size *= axis.role == role ? axis.block : 1;
  return size;
}

double BlockCount(const Axes& axes, Role role) {
  double count = 1;
  for (const Axis& axis : axes) {
    if (axis.role == role) count *= static_cast<double>(axis.blocks());
  }
  return count;
}

Axes UnswappedAxes(const Blocking& blocking) {
  Axes axes = blocking.axes;
  for (Axis& axis : axes) {
    if (blocking.swapped) std::swap(axis.stride[kSideA], axis.stride[kSideB]);
  }
  return axes;
}

bool SumsPlainly(const Blocking& blocking) {
  return blocking.form != KernelForm::kDot && blocking.sum_splits == 1 &&
         blocking.kernels->terms() == 1;
}

double HomeBytes(const Blocking& blocking, Side side) {
  return std::max(blocking.far_bytes[side],
                  ElementsOf(blocking.axes, side) *
                      static_cast<double>(ElementSize(blocking.stored[side]) *
                                          (side == kSideC ? 1 : blocking.kernels->terms())));
}

int64_t RunLength(const Blocking& blocking, const Axes& axes) {
  int64_t length = 1;
  for (size_t i = 0; i < blocking.run_axes; ++i) length *= axes[i].block;
  return length;
}

BlockLayout LayoutOf(const Blocking& blocking, Side side, Isa isa) {
  const Axes& axes = blocking.axes;
  BlockLayout layout{std::vector<int64_t>(axes.size())};
  if (!blocking.packed[side]) {
    for (size_t i = 0; i < axes.size(); ++i) layout.strides[i] = axes[i].stride[side];
    return layout;
  }
  const int64_t line = kCacheLineBytes / ElementSize(blocking.dtype);
  int64_t stride = 1;
  const auto place = [&](size_t i) {
    layout.strides[i] = stride;
    stride *= axes[i].block;
  };
  // Rows that are a large power of two apart would share a few sets of the cache.
  const auto stagger = [&] { stride += stride % (8 * line) == 0 ? line : 0; };

  size_t lane_axes = 0;
  if (IsVectorSide(blocking.form, side)) {
    while (lane_axes < blocking.run_axes) place(lane_axes++);
    stride = RoundUp(stride, LanesOf(blocking.dtype, isa));
    while (lane_axes < axes.size() && axes[lane_axes].role == Role::kLanes) place(lane_axes++);
  }
  // The other axes keep the kernel's order within each role. The role that is innermost in the
  // tensor stays so, which makes the copy simplest.
  std::vector<size_t> others;
  others.reserve(axes.size());
  for (size_t i = lane_axes; i < axes.size(); ++i) {
    if (axes[i].stride[side] != 0 && axes[i].block > 1) others.push_back(i);
  }
  if (blocking.panels && side != kSideC && IsVectorSide(blocking.form, side)) {
    const int64_t lanes = LanesOf(blocking.dtype, isa);
    const int64_t strips = CeilDiv(stride, lanes * blocking.tile_vectors);
    // A gap, so that no copy takes two rows for one run.
    stride = layout.row_stride = static_cast<int64_t>(std::bit_ceil<uint64_t>(stride + 1));
    for (const size_t i : others) place(i);
    layout.panel_elements =
        RoundUp(stride / layout.row_stride * lanes * blocking.tile_vectors, line) | line;
    layout.packed_elements = strips * layout.panel_elements;
    return layout;
  }
  if (!others.empty()) {
    const Role first =
        axes[std::ranges::min(others, {}, [&](size_t i) { return std::abs(axes[i].stride[side]); })]
            .role;
    std::ranges::sort(others, {}, [&](size_t i) { return std::pair(axes[i].role != first, i); });
  }
  for (size_t at = 0; at < others.size(); ++at) {
    const bool within_depth = at > 0 && axes[others[at - 1]].summed() && axes[others[at]].summed();
    if (!within_depth) stagger();
    place(others[at]);
  }
  layout.packed_elements = RoundUp(stride, line);
  return layout;
}

CopySpec CopyOf(const Blocking& blocking, const Axes& axes, Side side, const BlockLayout& layout,
                Isa isa) {
  CopySpec spec{.element_bytes = ElementSize(blocking.dtype),
                .isa = isa,
                .follow_destination = side == kSideC,
                .padded = side != kSideC && IsVectorSide(blocking.form, side),
                .whole_vectors = layout.row_stride != 0};
  spec.axes.reserve(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t packed = layout.strides[i];
    const int64_t own = axes[i].stride[side];
    if (packed == 0 || axes[i].block == 1) continue;
    spec.axes.push_back(side == kSideC ? CopyAxis{axes[i].block, packed, own}
                                       : CopyAxis{axes[i].block, own, packed});
  }
  return spec;
}

std::optional<size_t> AxisOfPieces(const Blocking& blocking, Side side) {
  constexpr int64_t kLeastPieces = 6;
  constexpr int64_t kLeastPieceBytes = 2048;
  const Axes& axes = blocking.axes;
  const int64_t bytes = BlockElementsOf(axes, side) * ElementSize(blocking.dtype);
  const int64_t run = ContiguousRun(axes, side);
  std::optional<size_t> best;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].role == Role::kLanes ||
        std::abs(axes[i].stride[side]) < std::max<int64_t>(run, 2) ||
        axes[i].block < kLeastPieces || bytes / axes[i].block < kLeastPieceBytes)
      continue;
    if (!best || axes[i].block > axes[*best].block) best = i;
  }
  return best;
}

Casts CastsOf(const Blocking& blocking, Side side) {
  Casts casts{blocking.dtype};
  (side == kSideC ? casts.to : casts.from) = blocking.stored[side];
  if (side == kSideC || blocking.kernels->terms() == 1) return casts;
  casts.terms = blocking.kernels->terms();
  casts.adds_offset = side == kSideA && blocking.kernels->offsets_a();
  const Axis& axis = *std::ranges::find_if(
      blocking.axes, [](const Axis& it) { return it.summed() && it.mark != 0; });
  for (int term = 1; term < casts.terms; ++term) {
    const int64_t back = term + 1 == casts.terms ? blocking.repeated_terms : 0;
    casts.planes[term] = (term * axis.extent - back) * axis.stride[side];
  }
  return casts;
}

}  // namespace einloom
