// A chain of steps that runs chunk by chunk. A thread takes each of its chunks through the whole
// chain, and keeps what passes between the steps in its scratch memory.
#ifndef ENGINE_STEPS_FUSED_STEP_H_
#define ENGINE_STEPS_FUSED_STEP_H_

#include <memory>
#include <vector>

#include "engine/core/semiring.h"
#include "engine/exec/axes.h"
#include "engine/exec/tuned_kernel.h"

namespace einloom {

inline constexpr size_t kMostInputs = 16;  // Of a chain.

struct FusedChain {
  struct Link {
    std::shared_ptr<TunedKernel> kernel;        // For one thread.
    std::shared_ptr<TunedKernel> short_kernel;  // For the last chunk along the innermost loop.
    // Which of the fused step's inputs A and B are, or -1 for the result of the link before.
    std::array<int, 2> inputs = {};
  };

  struct Loop {
    int64_t count = 1;
    std::vector<int64_t> steps;  // In bytes: for each input, and last for the output.
  };

  std::vector<Link> links;
  std::vector<Loop> loops;  // Innermost first.
  int64_t link_bytes = 0;   // The most that passes from one link to the next.
  // If not 0, chunks add to the same elements. Each of so many tasks then has a dense output of its
  // own, `part_bytes` long, and the caller adds those up.
  int64_t parts = 0;
  int64_t part_bytes = 0;
  // Each part starts as this semiring's zero. With any but the usual one, it is of a real float.
  Semiring semiring = Semiring::kPlusTimes;
  DType part_dtype = DType::kFloat32;
};

std::unique_ptr<StepKernel> MakeFusedStep(FusedChain chain, int threads);

}  // namespace einloom

#endif  // ENGINE_STEPS_FUSED_STEP_H_
