// Writes a nest of maps, reductions and gathers with Values, in the current context. Each row,
// which is a point of the kept axes, takes one pass for each reduction and one for its results.
#ifndef ENGINE_STEPS_LOOPS_H_
#define ENGINE_STEPS_LOOPS_H_

#include <span>

#include "engine/exec/nest.h"
#include "engine/steps/kernel_sizes.h"
#include "engine/value/value.h"

namespace einloom {

struct LoopPlan {
  int lane_axis = 0;
  int width = 1;
  bool parallel = false;
};

// Orders and merges the axes. `vector_bytes` is 0 for a nest that will be interpreted, where a wide
// vector spreads the cost of each operation.
LoopPlan PlanLoops(Nest& nest, int vector_bytes);

// `arrays` are as ParameterOf gives them.
void WriteLoops(const Nest& nest, const LoopPlan& plan, std::span<const value::Value> arrays,
                KernelSizes& sizes);

}  // namespace einloom

#endif  // ENGINE_STEPS_LOOPS_H_
