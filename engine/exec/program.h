// What contractions and models are both lowered to: steps over strided views of buffers. A buffer
// may have any number of steps that write or read it. A program is made for inputs of known types,
// whose shapes and strides may be open, and any number of threads may run one at once.
#ifndef ENGINE_EXEC_PROGRAM_H_
#define ENGINE_EXEC_PROGRAM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "engine/core/size.h"
#include "engine/core/tensor.h"
#include "engine/exec/profile.h"
#include "engine/exec/tuned_kernel.h"

namespace einloom {

struct Location {
  int buffer = 0;
  Size offset;  // In bytes.
};

struct Step {
  std::shared_ptr<TunedKernel>
      kernel;                    // Equal steps may share one, and with it what it has learnt.
  std::vector<Location> arrays;  // Those of a product or a copy end with what it writes.
  std::vector<std::shared_ptr<const Site>> sites;  // Of a model. Its errors name the first.
  std::vector<int> nodes;                          // Of a contraction's tree.
  bool scaled = false;                             // Whether it takes the call's alpha and beta.
  bool is_partial = false;  // It writes parts of a sum, with gaps between them.
};

struct Program {
  struct Buffer {
    enum class Kind : uint8_t { kInput, kOutput, kConstant, kWorkspace };

    Kind kind = Kind::kWorkspace;
    Size bytes;            // A contraction leaves those of its inputs and output open.
    int64_t position = 0;  // Among the inputs or the outputs, or in the workspace.
    Tensor constant;
  };

  Location Add(Buffer buffer) {
    buffers.push_back(std::move(buffer));
    return {static_cast<int>(buffers.size()) - 1};
  }

  int64_t bytes() const { return workspace_bytes + (slots * scratch_bytes); }

  std::vector<Buffer> buffers;
  std::vector<Step> steps;  // In an order in which they can run.
  // If present, each intermediate is normalised as it is made, and this is their type.
  std::optional<DType> normalized;
  // If over 0, a longer search would take about so many cycles, and might find a faster program.
  double search_cycles = 0;
  bool spreads = false;  // It ends in a pass down a tree.

  // PlaceBuffers sets the rest. The first steps may be in ranges that run side by side, each on one
  // thread, and so may the last.
  std::vector<IndexRange> branches;
  std::vector<IndexRange> last_branches;
  // If the sizes of some buffers are open: all those of the workspace, from the lowest up, each
  // with the lower ones that are alive beside it. A run then has its own positions and workspace.
  std::vector<std::pair<int, std::vector<int>>> stack;
  int64_t workspace_bytes = 0;
  int64_t scratch_bytes = 0;  // For each of `slots` threads.
  int slots = 1;
  double cycles = 0;
};

}  // namespace einloom

#endif  // ENGINE_EXEC_PROGRAM_H_
