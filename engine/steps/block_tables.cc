#include "engine/steps/block_tables.h"

#include <algorithm>
#include <bit>

namespace einloom {
namespace {

// The offsets of the elements of a block along axes[first...] that have `role`, the first fastest.
std::vector<Offsets> OffsetsOf(const Axes& axes, size_t first, Role role,
                               const PerSide<BlockLayout>& layouts, int64_t parts) {
  int64_t count = 1;
  for (size_t i = first; i < axes.size(); ++i) count *= axes[i].role == role ? axes[i].block : 1;
  std::vector<Offsets> offsets;
  offsets.reserve(count);
  offsets.emplace_back();
  for (size_t i = first; i < axes.size(); ++i) {
    if (axes[i].role != role) continue;
    const size_t inner = offsets.size();
    for (size_t from = 0; from < inner * (axes[i].block - 1); ++from) {
      const Offsets before = offsets[from];
      offsets.push_back({before.a + layouts[kSideA].strides[i] * parts,
                         before.b + layouts[kSideB].strides[i] * parts,
                         before.c + layouts[kSideC].strides[i] * parts});
    }
  }
  return offsets;
}

}  // namespace

BlockTables TablesOf(const Blocking& blocking, const Axes& axes,
                     const PerSide<BlockLayout>& layouts, Isa isa) {
  const int64_t parts = IsComplex(blocking.dtype) ? 2 : 1;
  BlockTables tables{.batch = OffsetsOf(axes, 0, Role::kBatch, layouts, parts),
                     .rows = OffsetsOf(axes, 0, Role::kRows, layouts, parts),
                     .columns = OffsetsOf(axes, 0, Role::kColumns, layouts, parts),
                     .depth = OffsetsOf(axes, 0, Role::kDepth, layouts, parts),
                     .tile_vectors = blocking.tile_vectors,
                     .strips_outermost = blocking.strips_outermost};
  const int64_t lanes = LanesOf(blocking.dtype, isa) * parts;
  const int64_t run = RunLength(blocking, axes) * parts;
  const int64_t along_a = IsVectorSide(blocking.form, kSideA) ? 1 : 0;
  const int64_t along_c = IsVectorSide(blocking.form, kSideC) ? 1 : 0;
  const bool reads_in_place =
      !blocking.packed[kSideB] || (along_a == 1 && !blocking.packed[kSideA]);
  tables.slots.reserve(CeilDiv(run, lanes) * (BlockSize(axes, Role::kLanes) * parts / run));
  for (const Offsets& at : OffsetsOf(axes, blocking.run_axes, Role::kLanes, layouts, parts)) {
    for (int64_t done = 0; done < run; done += lanes) {
      const int64_t count = std::min(lanes, run - done);
      // A short last vector reaches back rather than on, where it could leave the tensor.
      const int64_t back = reads_in_place ? lanes - count : 0;
      const int64_t start = done - back;
      tables.slots.push_back({{at.a + along_a * start, at.b + start, at.c + along_c * start},
                              static_cast<int32_t>(back),
                              static_cast<int32_t>(back + count)});
    }
  }
  return tables;
}

bool StoresWholeVectors(const BlockTables& tables, int64_t lanes) {
  int64_t offsets = 0;
  for (const auto* table : {&tables.batch, &tables.rows, &tables.columns}) {
    for (const Offsets& at : *table) offsets |= at.c;
  }
  for (const Slot& slot : tables.slots) offsets |= slot.at.c | (slot.end - slot.first);
  return offsets % lanes == 0;
}

void ClearLastTerms(const BlockTables& tables, Side side, const Offsets& depth, int terms,
                    int64_t lanes, std::byte* packed) {
  const auto clear = [&](int64_t word) {
    std::fill_n(packed + 4 * (word + 1) - 4 / terms, 4 / terms, std::byte());
  };
  for (const Offsets& batch : tables.batch) {
    if (side == kSideA) {
      for (const Offsets& row : tables.rows) clear(batch.a + depth.a + row.a);
      continue;
    }
    for (const Slot& slot : tables.slots) {
      for (int64_t lane = 0; lane < lanes; ++lane) clear(batch.b + depth.b + slot.at.b + lane);
    }
  }
}

Panels MoveToPanels(BlockTables& tables, const Blocking& blocking, Side side,
                    const BlockLayout& layout, Isa isa) {
  const auto offset = side == kSideA ? &Offsets::a : &Offsets::b;
  const int64_t parts = IsComplex(blocking.dtype) ? 2 : 1;
  const int64_t words = ElementSize(RealPartOf(blocking.dtype)) / 4;
  const int64_t lanes = LanesOf(blocking.dtype, isa) * parts;
  const int64_t row_stride = layout.row_stride * parts;
  const EvenParts strips(tables.slots.size(), tables.tile_vectors);
  const int64_t width = strips.Size(0) * lanes;
  Panels panels{std::vector<int64_t>(row_stride / lanes),
                std::countr_zero<uint64_t>(row_stride * words), width * words};
  for (int strip = 0; strip < strips.parts(); ++strip) {
    for (int vector = 0; vector < strips.Size(strip); ++vector) {
      int64_t& at = tables.slots[strips.Begin(strip) + vector].at.*offset;
      const int64_t start = strip * layout.panel_elements * parts + vector * lanes;
      panels.starts[at / lanes] = start * words;
      at = start;
    }
  }
  for (auto* table : {&tables.batch, &tables.rows, &tables.columns, &tables.depth}) {
    for (Offsets& at : *table) at.*offset = at.*offset / row_stride * width;
  }
  return panels;
}

void FindStraightSlots(BlockTables& tables, KernelForm form, int64_t lanes) {
  if (tables.depth.size() > 1) return;
  const Offsets first = tables.slots[0].at;
  for (const auto& [at, begin, end] : tables.slots) {
    const int64_t step = tables.straight_slots * lanes;
    if (end - begin < lanes || at.a != first.a + step || at.b != first.b + step ||
        at.c != first.c + (IsVectorSide(form, kSideC) ? step : 0))
      return;
    ++tables.straight_slots;
  }
}

void FindEvenSteps(BlockTables& tables, int64_t lanes) {
  if (tables.depth.size() < 2) return;
  const Offsets step = tables.depth[1];
  if (step.b == 0) return;
  for (int64_t k = 0; k < std::ssize(tables.depth); ++k) {
    if (tables.depth[k].a != k * step.a || tables.depth[k].b != k * step.b) return;
  }
  const EvenParts strips(tables.slots.size(), tables.tile_vectors);
  for (int strip = 0; strip < strips.parts(); ++strip) {
    const auto slots = std::span(tables.slots).subspan(strips.Begin(strip), strips.Size(strip));
    const auto apart = [lanes](const Slot& x, const Slot& y) { return y.at.b != x.at.b + lanes; };
    tables.even_strips.push_back(std::ranges::adjacent_find(slots, apart) == slots.end() ? 1 : 0);
  }
}

}  // namespace einloom
