// The nest of a product or a copy, in the small form that searches vary by the thousand. It reads
// two tensors, A and B, and writes a third, C; each axis has a stride in all three, which is 0
// where the tensor doesn't vary along it. So an axis with no stride in C is summed. Cutting the
// axes cuts the step into blocks that fit a cache.
#ifndef ENGINE_EXEC_AXES_H_
#define ENGINE_EXEC_AXES_H_

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/core/shape.h"

namespace einloom {

enum Side : uint8_t { kSideA, kSideB, kSideC };
inline constexpr std::array kSides = {kSideA, kSideB, kSideC};

template <typename T>
using PerSide = std::array<T, 3>;

// What an axis is to a kernel. The depth is summed or reduced, and an axis that is kept and has no
// other role is of the batch. See BlockTables.
enum class Role : uint8_t { kLanes, kDepth, kRows, kColumns, kBatch };

struct Axis {
  int64_t extent = 1;
  PerSide<int64_t> stride = {};  // In elements.
  int64_t block = 1;             // Its extent within a block. The last block may be shorter.
  Role role = Role::kBatch;
  int8_t mark = 0;  // What each element along it adds to the mark of a BlockLoop::Block.

  bool summed() const { return stride[kSideC] == 0; }
  int64_t blocks() const { return CeilDiv(extent, block); }
};

using Axes = std::vector<Axis>;

// Drops axes of extent 1, and joins those that are contiguous with each other on every side.
Axes Simplify(Axes axes);

// The elements of one side, and those in one of its blocks.
double ElementsOf(std::span<const Axis> axes, Side side);
int64_t BlockElementsOf(std::span<const Axis> axes, Side side);

// The elements of a side's block that lie in a row in memory.
int64_t ContiguousRun(std::span<const Axis> axes, Side side);

// Raises the block of `axis` to about `wanted`, in equal parts, and multiples of `unit` if it can.
void GrowBlock(Axis& axis, int64_t wanted, int64_t unit);

// Raises blocks until ContiguousRun is about `wanted`, or the side has no longer run.
void GrowContiguousRun(std::span<Axis> axes, Side side, int64_t wanted, int64_t unit);

// The indices of the axes, in the order of loops, innermost first, that best follows the largest
// tensor. Where that doesn't move, its block is used again while it is in the cache.
std::vector<size_t> OrderOfLoops(std::span<const Axis> axes);

// Blocks differ in shape where a block doesn't divide its axis. A block's variant has one bit for
// each such axis, in order, which is set if the block is the short one.
int VariantCount(std::span<const Axis> axes);
Axes AxesOfVariant(Axes axes, int variant);

// Counts through the blocks of some of a step's axes, the first fastest.
class BlockLoop {
 public:
  struct Block {
    PerSide<int64_t> offset = {};  // In bytes.
    int variant = 0;
    int64_t mark = 0;

    Block operator+(const Block& other) const {
      return {
          {offset[0] + other.offset[0], offset[1] + other.offset[1], offset[2] + other.offset[2]},
          variant | other.variant,
          mark + other.mark};
    }
  };

  // Adds an outer loop, over axes[index].
  void Add(std::span<const Axis> axes, size_t index, const PerSide<int64_t>& element_bytes);

  int64_t count() const { return count_; }

  Block At(int64_t index) const {
    Block block;
    for (const Loop& loop : loops_) {
      const int64_t position = index % loop.count;
      index /= loop.count;
      for (const Side side : kSides) block.offset[side] += position * loop.step[side];
      block.mark += position * loop.mark;
      if (position == loop.count - 1) block.variant |= loop.last_variant;
    }
    return block;
  }

 private:
  struct Loop {
    int64_t count;
    PerSide<int64_t> step;
    int last_variant;
    int64_t mark;
  };

  std::vector<Loop> loops_;
  int64_t count_ = 1;
};

// Part `index` of [0, count), cut into `parts` that differ by one at most.
struct IndexRange {
  int64_t begin;
  int64_t end;
};
inline IndexRange PartOf(int64_t count, int64_t parts, int64_t index) {
  if (parts == 1) return {0, count};
  const int64_t size = count / parts;
  const int64_t larger = count % parts;
  const int64_t begin = index * size + (index < larger ? index : larger);
  return {begin, begin + size + (index < larger ? 1 : 0)};
}

}  // namespace einloom

#endif  // ENGINE_EXEC_AXES_H_
