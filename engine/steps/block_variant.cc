#include "engine/steps/block_variant.h"

#include <algorithm>
#include <utility>

#include "base/capacity.h"
#include "engine/steps/block_tables.h"

namespace einloom {
namespace {

LineTable LinesOf(const Blocking& blocking, Axes axes, Side side) {
  const Casts casts = CastsOf(blocking, side);
  if (casts.terms > 1)
    axes.push_back({casts.terms, {casts.planes[1], casts.planes[1], 0}, casts.terms});
  return {axes, side, ElementSize(blocking.stored[side])};
}

}  // namespace

BlockVariant::BlockVariant(const Blocking& blocking, const Axes& axes,
                           const PerSide<BlockLayout>& layouts, bool may_add, Isa isa)
    : tables(TablesOf(blocking, axes, layouts, isa)),
      terms(blocking.kernels->terms()),
      lanes(LanesOf(blocking.dtype, isa)) {
  const size_t piece_axis =
      blocking.pipelined ? AxisOfPieces(blocking, *blocking.pipelined).value_or(0) : 0;
  const bool has_padding = RunLength(blocking, axes) % lanes != 0;
  for (const Side side : kSides) {
    Axes piece;
    if (blocking.pipelined == side) {
      piece = axes;
      pieces = std::exchange(piece[piece_axis].block, 1);
    }
    const Axes& copied = piece.empty() ? axes : piece;
    if (blocking.prefetched[side]) lines[side] = LinesOf(blocking, copied, side);
    if (!blocking.packed[side]) continue;
    CopySpec spec = CopyOf(blocking, copied, side, layouts[side], isa);
    Casts casts = CastsOf(blocking, side);
    copies[side] = BlockCopy(spec, casts);
    CopyProgram& program = copies[side].last();
    if (spec.whole_vectors)
      program.panels = MoveToPanels(tables, blocking, side, layouts[side], isa);
    if (blocking.pipelined == side) {
      const int64_t stride = layouts[side].strides[piece_axis];
      piece_packed_bytes = spec.whole_vectors
                               ? stride / layouts[side].row_stride * program.panels.row_words * 4
                               : stride * spec.element_bytes;
      piece_source_bytes = axes[piece_axis].stride[side] * ElementSize(blocking.stored[side]);
      lines[side].Repeat(pieces, piece_source_bytes);
    }
    leaves_padding |= has_padding && spec.padded && !program.fills_padding;
    if (side != kSideC || !may_add) continue;
    for (CopyAxis& axis : spec.axes) std::swap(axis.from, axis.to);
    std::swap(casts.from, casts.to);
    spec.follow_destination = false;
    load_c = BlockCopy(std::move(spec), casts);
  }
  if (blocking.form == KernelForm::kBroadcast)
    FindEvenSteps(tables, LanesOf(RealPartOf(blocking.dtype), isa));
  else
    FindStraightSlots(tables, blocking.form, LanesOf(RealPartOf(blocking.dtype), isa));
  can_stream = blocking.streams &&
               (blocking.packed[kSideC]
                    ? copies[kSideC].StoresWholeVectors(isa)
                    : StoresWholeVectors(tables, LanesOf(RealPartOf(blocking.dtype), isa)));
  for (const Axis& axis : axes) {
    if (!axis.summed()) continue;
    (axis.mark != 0 ? plane_block : plane_step) *= axis.block;
    if (axis.mark != 0) break;
  }
}

void BlockVariant::ClearRepeats(Side side, int64_t count, std::byte* packed) const {
  for (int64_t k = 0; k < std::ssize(tables.depth); ++k) {
    if (k / plane_step % plane_block < count)
      ClearLastTerms(tables, side, tables.depth[k], terms, lanes, packed);
  }
}

int64_t BlockVariant::TableBytes() const {
  int64_t bytes =
      CapacityBytes(tables.batch, tables.rows, tables.columns, tables.depth, tables.slots) +
      load_c.TableBytes();
  for (const Side side : kSides) bytes += copies[side].TableBytes() + lines[side].TableBytes();
  return bytes;
}

int64_t BlockVariant::BufferBytes() const {
  int64_t bytes = load_c.buffer_bytes();
  for (const BlockCopy& copy : copies) bytes = std::max(bytes, copy.buffer_bytes());
  return bytes;
}

}  // namespace einloom
