// C = A in another layout or type, a block at a time, on the SIMD copy kernels.
#ifndef ENGINE_STEPS_PERMUTE_STEP_H_
#define ENGINE_STEPS_PERMUTE_STEP_H_

#include <memory>
#include <optional>

#include "engine/core/dtype.h"
#include "engine/exec/axes.h"
#include "engine/exec/step_kernel.h"
#include "engine/kernels/block_copy.h"

namespace einloom {

struct PermuteMethod {
  int64_t source_run_bytes = 1024;
  int64_t destination_run_bytes = 512;
  bool prefetches = false;
  bool streams = false;  // Where the destination's lines allow.
};

// The way for those kernels from one type to another, if there is one.
std::optional<Casts> CastsBetween(DType from, DType to, Isa isa);

// Those that are worth a try, the likeliest first.
std::vector<PermuteMethod> PermuteMethods(const Axes& axes, const Casts& casts,
                                          const Target& target);

// `axes` are simplified, and none is summed or empty.
std::unique_ptr<StepKernel> MakePermuteStep(Axes axes, const Casts& casts,
                                            const PermuteMethod& method, const Target& target);

// Completes the C of a product with ProductOptions::symmetric, whose axes these are.
std::unique_ptr<StepKernel> MakeMirrorStep(const Axes& axes, const Casts& casts,
                                           const Target& target);

}  // namespace einloom

#endif  // ENGINE_STEPS_PERMUTE_STEP_H_
