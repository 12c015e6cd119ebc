// The one writer of compiled products, in the Value library.
#ifndef ENGINE_STEPS_TILE_WRITER_H_
#define ENGINE_STEPS_TILE_WRITER_H_

#include <cstdint>
#include <span>
#include <vector>

#include "engine/steps/kernel_sizes.h"
#include "engine/steps/tile_plan.h"
#include "engine/value/program.h"
#include "engine/value/value.h"

namespace einloom {

struct TileParameters {
  // One for each array, and last the first unit to compute and the one past the last, as two
  // int64s.
  std::vector<value::Parameter> list;
  Sizes shifts;  // In bytes, from each array's element at index 0 to its address.
};

TileParameters ParametersOf(const TilePlan& plan);

void WriteTiles(const TilePlan& plan, std::span<const value::Value> arguments, KernelSizes& sizes);

}  // namespace einloom

#endif  // ENGINE_STEPS_TILE_WRITER_H_
