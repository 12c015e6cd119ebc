// Runs a program.
#ifndef ENGINE_EXEC_EXECUTOR_H_
#define ENGINE_EXEC_EXECUTOR_H_

#include <span>

#include "base/cancellation.h"
#include "engine/core/memory_budget.h"
#include "engine/core/parallel.h"
#include "engine/exec/place_buffers.h"
#include "engine/exec/program.h"

namespace einloom {

// The tensors of one call, with the types and strides that the program was made for.
struct CallData {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  Scaling scaling;
  Workers* workers = nullptr;      // If the caller has some, with as many threads as the target.
  MemoryBudget* budget = nullptr;  // For what kernels allocate as they run.
  std::vector<ProfileEntry>* profile = nullptr;
  // A program with open sizes needs both.
  const SizeValues* sizes = nullptr;
  const Places* places = nullptr;
};

// What a workspace of so many bytes is charged. A small one is on the stack, and is free.
int64_t ChargedBytes(int64_t bytes);

// Charges the workspace to `budget`. If the call is stopped, the result may be partly written.
void RunProgram(const Program& program, const CallData& data, MemoryBudget& budget);

// What a run took out of its intermediates.
struct TakenOut {
  int64_t exponent = 0;    // Their sum.
  bool is_spread = false;  // Whether one of them was, as in rescale.h.
};

// As part of a larger run, in `memory` of the program's bytes. With `stops_if_spread`, it leaves
// the result unfinished once an intermediate is spread.
TakenOut RunProgramIn(std::byte* memory, const Program& program, const CallData& data,
                      WorkMeter& meter, bool stops_if_spread = false);

}  // namespace einloom

#endif  // ENGINE_EXEC_EXECUTOR_H_
