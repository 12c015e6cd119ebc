// A program is a plan made ready to run on operands of known types and strides: its steps, with
// their kernels chosen and their buffers placed. It holds no tensor data, and any number of threads
// may run one at once.
#ifndef ENGINE_EXEC_PROGRAM_H_
#define ENGINE_EXEC_PROGRAM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engine/exec/axes.h"
#include "engine/exec/tuned_kernel.h"

namespace einloom {

struct Place {
  enum class Kind : uint8_t {
    kOperand,
    kResult,
    kWorkspace,
    kZero,  // A 0 of any type.
    kOne,   // A 1 of the type `index`.
  };

  Kind kind = Kind::kZero;
  // Of the operand. For the workspace: of the step that writes it, until PlaceIntermediates.
  int index = 0;
  int64_t offset = 0;  // In the workspace.
};

struct Step {
  std::shared_ptr<TunedKernel> step;  // Equal steps share one, and with it what it has learnt.
  std::vector<Place> inputs;        // From 2 to kMostInputs.
  Place output;
  int64_t workspace_bytes = 0;  // Of its output, if that is in the workspace.
  bool scaled = false;          // Whether it takes the call's alpha and beta.
  int node = -1;                // Of the tree.
  bool is_partial = false;      // Its output is parts of a sum, with gaps between them.
};

struct Program {
  std::vector<Step> steps;
  // The first steps may be in ranges that run side by side, each on one thread.
  std::vector<IndexRange> branches;
  int64_t workspace_bytes = 0;
  int64_t scratch_bytes = 0;  // For each of `slots` threads.
  int slots = 1;
  double cycles = 0;
  // If present, each intermediate is normalised as it is made, and this is their type.
  std::optional<DType> normalized;

  int64_t bytes() const { return workspace_bytes + (slots * scratch_bytes); }
};

}  // namespace einloom

#endif  // ENGINE_EXEC_PROGRAM_H_
