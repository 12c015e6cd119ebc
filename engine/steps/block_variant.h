#ifndef ENGINE_STEPS_BLOCK_VARIANT_H_
#define ENGINE_STEPS_BLOCK_VARIANT_H_

#include <cstddef>
#include <cstdint>

#include "engine/steps/blocking.h"
#include "engine/steps/footprint.h"

namespace einloom {

// All that is needed to compute a block of one shape.
struct BlockVariant {
  // `axes` are those of `blocking`, with the blocks of this block.
  BlockVariant(const Blocking& blocking, const Axes& axes, const PerSide<BlockLayout>& layouts,
               bool may_add, Isa isa);

  // Clears the first `count` terms of the last plane in a packed A or B. Both need it, since 0
  // times an infinity would spoil the sum.
  void ClearRepeats(Side side, int64_t count, std::byte* packed) const;

  int64_t TableBytes() const;
  int64_t BufferBytes() const;  // For its copies to pass through.

  BlockTables tables;
  PerSide<BlockCopy> copies;
  BlockCopy load_c;  // The reverse of C's copy, for a beta other than 0.
  PerSide<LineTable> lines;
  bool can_stream = false;      // If its C starts at a cache line.
  bool leaves_padding = false;  // Unwritten, in a packed A or B.
  int terms = 1;
  int64_t lanes = 1;
  // Of the axis that is cut into planes: its block, and how far apart its elements are in the
  // depth.
  int64_t plane_block = 1;
  int64_t plane_step = 1;
  // The pipelined side's copy is of one piece. These say how far each is from the one before.
  int64_t pieces = 1;
  int64_t piece_source_bytes = 0;
  int64_t piece_packed_bytes = 0;
};

}  // namespace einloom

#endif  // ENGINE_STEPS_BLOCK_VARIANT_H_
