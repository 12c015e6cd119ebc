// A product of two operands as one compiled kernel, together with the maps that follow it. A tile
// of the result stays in registers for the whole sum. Its vectors come from the *shared* operand,
// which is the same for all its rows and is packed once if it is a constant. The other operand is
// read where it lies, so a convolution's windows are never copied.
#ifndef ENGINE_MODEL_TILES_H_
#define ENGINE_MODEL_TILES_H_

#include <optional>
#include <span>

#include "engine/model/nest.h"
#include "engine/exec/step_kernel.h"
#include "engine/value/value.h"

namespace einloom::model {

struct TilePlan {
  int lane_axis = 0;
  int shared = 1;  // 0 or 1.
  bool packed = false;
  bool copied = false;  // It is no constant, and is first copied so that its lanes are neighbours.
  int width = 1;
  int vectors = 1;
  int rows = 1;
  double cycles = 0;
};

// `nest` has only the operands so far, as its two arrays. Gives nothing where the einsum engine's
// general kernels should do better.
std::optional<TilePlan> ChooseTiles(const Nest& nest, const std::array<bool, 2>& constant,
                                    const Target& target);

// Gives the axes their roles and their order, once the nest has all its arrays.
void OrderForTiles(Nest& nest, TilePlan& plan);

// The shape of the packed operand: batch, panel, depth and lanes.
Shape PackedShape(const Nest& nest, const TilePlan& plan);
// What Pack depends on, beyond the elements.
std::vector<int64_t> PackingKey(const Nest& nest, const TilePlan& plan);
void Pack(const Nest& nest, const TilePlan& plan, const void* shared, void* packed);

// Merges axes, after which a packed operand's own strides are gone.
void MergeForTiles(Nest& nest, TilePlan& plan);

// A packed operand is row-major in its PackedShape.
void WriteTiles(const Nest& nest, const TilePlan& plan, const Machine& machine,
                std::span<const value::Value> arrays);

}  // namespace einloom::model

#endif  // ENGINE_MODEL_TILES_H_
