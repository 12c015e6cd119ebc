// A product whose kernel is compiled for its shape, with every stride a constant. It packs nothing,
// so it suits steps that are small, skinny or shallow. Each element is one chain of fused
// multiply-adds, as in a broadcast or lanewise block that holds the whole sum. It ignores alpha and
// beta.
#ifndef ENGINE_STEPS_DIRECT_STEP_H_
#define ENGINE_STEPS_DIRECT_STEP_H_

#include <memory>

#include "engine/steps/direct_tile.h"
#include "engine/steps/product_step.h"

namespace einloom {

// `cycles` is what the step is expected to take. The target has AVX2 or better.
std::unique_ptr<StepKernel> MakeDirectStep(const DirectTile& tile, const ProductOptions& options,
                                     double cycles, const Target& target);

}  // namespace einloom

#endif  // ENGINE_STEPS_DIRECT_STEP_H_
