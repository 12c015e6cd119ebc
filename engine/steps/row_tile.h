// Chooses the tile of a product that may have constant weights, and maps that follow it. Its
// vectors come from the *shared* operand, which is the same for all its rows and is packed once if
// it is a constant. The other operand is read where it lies, so a convolution's windows are never
// copied.
#ifndef ENGINE_STEPS_ROW_TILE_H_
#define ENGINE_STEPS_ROW_TILE_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "engine/exec/step_kernel.h"
#include "engine/steps/tile_plan.h"

namespace einloom {

struct RowTile {
  int lane_axis = 0;
  int shared = 1;  // 0 or 1.
  bool packed = false;
  bool copied = false;  // It is no constant, and is first copied so that its lanes are neighbours.
  int width = 1;
  int vectors = 1;
  int rows = 1;
  int panels = 1;  // Of packed weights, among which its vectors are shared evenly.
  double cycles = 0;
};

struct TileOperands {
  std::array<bool, 2> constant = {};
  // Other programs will multiply by the same weights, with other numbers of rows.
  bool are_shared = false;
};

// `nest` has only the product so far, with the operands as its arrays. They are not complex.
std::optional<RowTile> BestRowTile(const Nest& nest, const TileOperands& operands,
                                   const Target& target);

// Gives the axes their roles and their order, once the nest has all its arrays.
void OrderForTiles(Nest& nest, RowTile& tile);

// The shape of the packed operand: batch, panel, depth and lanes.
Shape PackedShape(const Nest& nest, const RowTile& tile);
// What Pack depends on, beyond the elements.
std::vector<int64_t> PackingKey(const Nest& nest, const RowTile& tile);
void Pack(const Nest& nest, const RowTile& tile, const void* shared, void* packed);

// `nest` is in that order. A packed operand is row-major in its PackedShape.
TilePlan PlanRowTile(Nest nest, const RowTile& tile, const Target& target);

// So small a product of a model still gains from a second thread, which is awake from the last
// step.
inline constexpr double kLeastParallelTileCycles = kParallelCycles / 2;

}  // namespace einloom

#endif  // ENGINE_STEPS_ROW_TILE_H_
