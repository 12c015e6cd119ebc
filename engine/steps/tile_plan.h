// How a compiled product is computed. A tile of the result stays in registers for the whole sum.
// Each element is one chain of fused multiply-adds. The last tile along a dimension steps back and
// overlaps the one before it, so there is one shape of tile and no mask. Along an open dimension
// each vector steps back by itself, and is masked if there are too few lanes even for one.
#ifndef ENGINE_STEPS_TILE_PLAN_H_
#define ENGINE_STEPS_TILE_PLAN_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "engine/exec/nest.h"
#include "engine/kernels/isa.h"

namespace einloom {

struct TilePlan {
  // Kept axes that are counted through as one. It has lanes only if it is a single axis.
  struct Dimension {
    std::vector<int> axes;  // Outermost first.
    Size extent = 1;
    int64_t lanes = 1;  // Its share of a vector, which may span several dimensions.
    int64_t vectors = 1;

    int64_t size() const {
      return extent.IsFixed() ? std::min(lanes * vectors, extent.example()) : lanes * vectors;
    }
    Size tiles() const { return CeilDiv(extent, lanes * vectors); }
    // Within a tile, if the extent is fixed.
    int64_t StartOf(int64_t vector) const {
      return std::min<int64_t>(vector * lanes, extent - lanes);
    }
  };

  struct Loop {
    size_t dimension = 0;
    Size count = 1;
    int64_t tiles = 1;  // In one round.
  };

  int64_t width() const {
    int64_t lanes = 1;
    for (const Dimension& dimension : dimensions) lanes *= dimension.lanes;
    return lanes;
  }

  Size units() const {
    Size count = 1;
    for (const Loop& loop : outer) count *= loop.count;
    return count;
  }

  Nest nest;                          // Its first formula is the product, and any others follow it.
  std::vector<Dimension> dimensions;  // A tile's lanes and vectors go through the first fastest.
  // A unit of work is all of `inner`, at one place of `outer`. All three are innermost first.
  std::vector<Loop> inner;
  std::vector<Loop> outer;
  std::vector<int> summed;
  size_t written_out = 0;  // So many of the summed axes have no loop.
  int unroll = 1;          // Of the innermost, if it has one.

  // Whether the sums go straight to C, whose lanes are neighbours. If not, they go through the
  // nest's formulas, are real, and have their lanes in `lane_dimension` alone.
  bool is_bare = false;
  size_t lane_dimension = 0;
  int packed = -1;  // The operand that has dense panels along that dimension.
  int64_t panels_in_tile = 1;
  bool prefetches = false;  // The next panel, while the rows meet this one.
  bool streams = false;     // Its own panels come from far away, and are prefetched.
  bool halves = false;      // The last of an open number of rows may take half a tile.
  int64_t panel_elements = 0;
  std::array<bool, 2> conjugate = {};
  bool fuses = true;  // If not, each term is rounded before it is added.

  double cycles = 0;  // Estimated for the whole step, if it is in the cache and of its likely size.
  double likely_terms = 1;  // The product of the extents that this was estimated for.
};

// The starts of the fewest stretches of `width` numbers that hold all of `offsets`.
inline std::vector<int64_t> WindowsOver(std::vector<int64_t> offsets, int64_t width) {
  std::ranges::sort(offsets);
  std::vector<int64_t> starts;
  for (const int64_t offset : offsets) {
    if (starts.empty() || offset >= starts.back() + width) starts.push_back(offset);
  }
  return starts;
}

// The offsets of one vector's elements in an array.
inline std::vector<int64_t> LaneOffsets(const TilePlan& plan, int array) {
  std::vector<int64_t> offsets = {0};
  for (const TilePlan::Dimension& dimension : plan.dimensions) {
    const size_t inner = offsets.size();
    for (size_t from = 0; from < inner * (dimension.lanes - 1); ++from)
      offsets.push_back(offsets[from] + plan.nest.axes[dimension.axes[0]].strides[array]);
  }
  return offsets;
}

// Chooses the tile of a bare product that reads and writes every tensor where it lies, which suits
// steps that are small, skinny or shallow. A vector holds the innermost elements of C, of however
// many axes, and the matching elements of A and B are shuffled together from a few loads.
// The summed ones of `axes` are in the order in which they are added, innermost first.
TilePlan PlanDirectTile(const Axes& axes, DType dtype, Isa isa);

}  // namespace einloom

#endif  // ENGINE_STEPS_TILE_PLAN_H_
