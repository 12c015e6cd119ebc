// The last pass of lowering: a step for each chain of operations, and a buffer for each tensor.
#ifndef ENGINE_CONTRACT_STEP_BUILDER_H_
#define ENGINE_CONTRACT_STEP_BUILDER_H_

#include <functional>
#include <memory>
#include <vector>

#include "engine/contract/find_fusions.h"
#include "engine/contract/operation.h"

namespace einloom {

// Its buffers are not placed yet. With `wide`, which gives each operation its kernel, there are no
// cuts.
using KernelOf = std::function<std::shared_ptr<TunedKernel>(const Operation&)>;
Program BuildSteps(const Operations& operations, const std::vector<Chain>& chains,
                   const Shape& extents, const Target& target, const KernelOf& wide = nullptr);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_STEP_BUILDER_H_
