// Writes the kernel of a BlockedPlan, in the Value library.
#ifndef ENGINE_STEPS_BLOCKED_WRITER_H_
#define ENGINE_STEPS_BLOCKED_WRITER_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/steps/blocked_plan.h"
#include "engine/steps/generated_steps.h"

namespace einloom {

// The kernel takes its scratch arrays, and then those of the nest.
struct BlockedKernel {
  std::shared_ptr<TunedKernel> kernel;
  std::vector<int64_t> scratch_bytes;
  Sizes shifts;  // In bytes, from each of the nest's elements at index 0 to the address to give.
};

BlockedKernel MakeBlockedKernel(const BlockedPlan& plan, const CodeOptions& options);

}  // namespace einloom

#endif  // ENGINE_STEPS_BLOCKED_WRITER_H_
