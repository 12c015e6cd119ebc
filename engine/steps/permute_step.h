// C = A in another layout, a block at a time, on the SIMD copy kernel.
#ifndef ENGINE_STEPS_PERMUTE_STEP_H_
#define ENGINE_STEPS_PERMUTE_STEP_H_

#include <memory>

#include "engine/core/dtype.h"
#include "engine/exec/axes.h"
#include "engine/exec/step_kernel.h"

namespace einloom {

struct PermuteMethod {
  int64_t source_run_bytes = 1024;
  int64_t destination_run_bytes = 512;
  bool prefetches = false;
  bool streams = false;  // Where the destination's lines allow.
};

// Those that are worth a try, the likeliest first.
std::vector<PermuteMethod> PermuteMethods(const Axes& axes, DType dtype, const Target& target);

// `axes` are simplified, and none is summed or empty. Elements have 4 bytes or more.
std::unique_ptr<StepKernel> MakePermuteStep(Axes axes, DType dtype, const PermuteMethod& method,
                                            const Target& target);

}  // namespace einloom

#endif  // ENGINE_STEPS_PERMUTE_STEP_H_
