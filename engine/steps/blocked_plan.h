// How generated code computes a product of any size with no constant operand, or a transposing
// copy. It does for code that is compiled ahead of time what the prebuilt kernels do in the engine.
//
// The axes are cut into blocks that fit the second-level cache. Within a block the kept axes of one
// operand are counted through as rows, and those of the other as columns, by tables of offsets. The
// columns are packed into panels, and each tile of rows meets them all. Meanwhile the next block is
// prefetched. The last block along a kept axis steps back, so the tables serve every block.
#ifndef ENGINE_STEPS_BLOCKED_PLAN_H_
#define ENGINE_STEPS_BLOCKED_PLAN_H_

#include <cstdint>
#include <vector>

#include "engine/exec/nest.h"
#include "engine/exec/step_kernel.h"

namespace einloom {

struct BlockedPlan {
  enum class Packing : uint8_t {
    kNone,        // It is read where it lies.
    kRuns,        // A strip is side by side in the operand.
    kTransposes,  // Squares of a strip by as many steps along `dense_axis`.
    kGathers,     // One element at a time.
  };

  // The rows or the columns. The first `run_axes` of a block make a run, which is cut into strips.
  // The last strip of a run steps back, and a run that is too short repeats its last element.
  struct Edge {
    int64_t size() const { return lanes * strips; }

    int array = -1;         // A copy has none for its rows.
    std::vector<int> axes;  // Innermost first, as are all lists of axes here.
    size_t run_axes = 0;
    int64_t lanes = 1;   // In a strip.
    int64_t strips = 1;  // In a tile.
    Packing packing = Packing::kNone;
    int dense_axis = -1;
    int64_t most_tiles = 1;  // In a block.
  };

  // The axes of an array's block, of which the first `run_axes` lie side by side in memory.
  struct Lines {
    std::vector<int> axes;
    size_t run_axes = 0;
    int64_t most = 0;  // Cache lines. If 0, it isn't prefetched.
  };

  int result() const { return static_cast<int>(nest.arrays.size()) - 1; }
  int64_t parts() const { return IsComplex(nest.arrays[0].dtype) ? 2 : 1; }

  Nest nest;                    // Its arrays are the operands and then the result.
  std::vector<int64_t> blocks;  // The greatest extent of a block along each axis.
  Edge rows;
  Edge columns;
  std::vector<int> summed;
  std::vector<int> loops;         // The kept axes, in the order in which blocks follow each other.
  std::vector<Lines> lines;       // For each array.
  bool lanewise = false;          // A strip of either edge is one vector along the same batch axis.
  bool scatters = false;          // A strip of columns is not side by side in the result.
  bool fuses = true;              // Whether there is a fused multiply-add.
  bool unrolls = true;            // The loop over a tile's terms.
  DType sum = DType::kFloat32;    // Of the panels and the tile. It is real.
  DType total = DType::kFloat32;  // In which the blocks of a sum are added.
  int64_t most_terms = 1;         // In a block.
  // If the sum is cut, so many blocks of the result take each of its blocks in turn, and share its
  // panels. Their totals wait in scratch memory.
  int64_t group = 1;
  bool cuts_sum = false;
  int64_t near_bytes = 0;    // An array of no more isn't worth prefetching.
  int64_t most_tasks = 1;    // Each has scratch memory of its own.
  int64_t least_blocks = 1;  // Of the result in a task, if the sum has several.

  // Estimates, for the likely extents.
  double cycles = 0;
  double core_cycles = 0;  // Without waiting for memory.
  double points = 1;       // The product of those extents.
};

// Each task starts with cold scratch memory and fills its tables, so their number grows only as the
// root of the work, in units of this.
inline constexpr double kCyclesOfFirstBlockedTask = 100e3;

// The nest's summed axes have the role kDepth. With two arrays it is a copy, which has none.
BlockedPlan PlanBlocks(Nest nest, const Target& target);

}  // namespace einloom

#endif  // ENGINE_STEPS_BLOCKED_PLAN_H_
