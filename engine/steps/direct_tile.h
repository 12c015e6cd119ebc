// Chooses the tile of a bare product that reads and writes every tensor where it lies, which suits
// steps that are small, skinny or shallow. A vector holds the innermost elements of C, of however
// many axes, and the matching elements of A and B are shuffled together from a few loads.
#ifndef ENGINE_STEPS_DIRECT_TILE_H_
#define ENGINE_STEPS_DIRECT_TILE_H_

#include "engine/kernels/isa.h"
#include "engine/steps/tile_plan.h"

namespace einloom {

// The summed ones of `axes` are in the order in which they are added, innermost first.
TilePlan PlanDirectTile(const Axes& axes, DType dtype, Isa isa);

}  // namespace einloom

#endif  // ENGINE_STEPS_DIRECT_TILE_H_
