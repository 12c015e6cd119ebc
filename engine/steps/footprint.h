// The memory that one block of a tensor touches, as the caches see it.
#ifndef ENGINE_STEPS_FOOTPRINT_H_
#define ENGINE_STEPS_FOOTPRINT_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/capacity.h"
#include "engine/exec/axes.h"

namespace einloom {

// A block is made of stretches, within which no gap is as long as a cache line.
struct Footprint {
  int64_t stretch_bytes = 0;
  int64_t stretches = 1;
  // The largest power of two that divides the distances between stretches, and between all blocks'
  // too.
  int64_t spacing = 0;
  int64_t alignment = 0;

  // On average, if the tensor starts at a line.
  double Lines() const;

  // The room that it takes in a cache whose ways have this size. Stretches that are a large power
  // of two apart crowd into a few of its sets.
  double RoomIn(int64_t way_bytes) const;

  // Whether each line that it touches is all its own.
  bool HasWholeLines() const;
};

Footprint FootprintOf(std::span<const Axis> axes, Side side, int64_t element_bytes);

// The offsets of a block's lines, for a Lookahead.
class LineTable {
 public:
  LineTable() = default;
  LineTable(std::span<const Axis> axes, Side side, int64_t element_bytes);

  std::span<const int32_t> For(const std::byte* block) const;
  // Makes it that of so many such blocks in turn, which are so many bytes apart.
  void Repeat(int64_t count, int64_t step_bytes);
  int64_t TableBytes() const { return CapacityBytes(anywhere_, aligned_); }

 private:
  std::vector<int32_t> anywhere_;
  std::vector<int32_t> aligned_;  // Fewer, for a block that starts at a line. It may be empty.
};

}  // namespace einloom

#endif  // ENGINE_STEPS_FOOTPRINT_H_
