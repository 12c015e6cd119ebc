// The register tile of a direct kernel, which reads and writes every tensor where it lies. A vector
// holds the innermost elements of C, of however many axes, and the matching elements of A and B are
// shuffled together from a few loads.
#ifndef ENGINE_STEPS_DIRECT_TILE_H_
#define ENGINE_STEPS_DIRECT_TILE_H_

#include <cstdint>
#include <vector>

#include "engine/core/dtype.h"
#include "engine/kernels/isa.h"
#include "engine/exec/axes.h"

namespace einloom {

// Offsets and strides count real numbers.
struct DirectTile {
  DType dtype = DType::kFloat32;
  Axes kept;                              // Their blocks are those of the tile.
  Axes summed;                            // Innermost first.
  std::vector<PerSide<int64_t>> lanes;    // One for each element of a vector.
  std::vector<PerSide<int64_t>> vectors;  // Where each vector of the tile starts.
  double cycles = 0;                      // Estimated for the whole step, if it is in the cache.
};

// The summed ones of `axes` are in the order in which they are added, innermost first.
DirectTile ChooseDirectTile(const Axes& axes, DType dtype, Isa isa);

// The starts of the fewest stretches of `width` numbers that hold all of `offsets`.
std::vector<int64_t> WindowsOver(std::vector<int64_t> offsets, int64_t width);

}  // namespace einloom

#endif  // ENGINE_STEPS_DIRECT_TILE_H_
