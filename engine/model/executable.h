// Kernels in the order in which they run, with a place for every tensor. It is made for inputs of
// fixed types and shapes, never changes afterwards, and may run on many threads at once.
#ifndef ENGINE_MODEL_EXECUTABLE_H_
#define ENGINE_MODEL_EXECUTABLE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/model/model_requests.h"
#include "engine/ops/primitive.h"
#include "engine/value/context.h"

namespace einloom::model {

struct Executable {
  struct Buffer {
    enum class Kind : uint8_t { kInput, kConstant, kWorkspace, kOutput };

    Kind kind = Kind::kWorkspace;
    int64_t bytes = 0;
    int64_t position = 0;  // Among the inputs, or in the workspace.
    Tensor constant;
  };

  struct Address {
    int buffer = 0;
    int64_t offset = 0;  // In bytes.
  };

  using Function = std::function<void(std::span<void* const>, const value::RunOptions&)>;

  struct Kernel {
    Function run;
    std::vector<Address> addresses;
    std::vector<std::shared_ptr<const ops::Site>> sites;
  };

  // Row-major. Its buffer is not in the workspace.
  struct Output {
    Address address;
    ops::TermType type;
  };

  // Gives buffers that are never in use together the same part of the workspace.
  void PlanMemory();

  // The workspace and the outputs.
  int64_t ChargedBytes() const;

  // The inputs are row-major. `limits` has all its parts. An error names the nodes at fault if
  // `names_nodes` is set.
  std::vector<Tensor> Run(std::span<const Tensor> inputs, const value::RunOptions& limits,
                          std::vector<ProfileEntry>* profile = nullptr) const;

  std::vector<Buffer> buffers;
  std::vector<Kernel> kernels;
  std::vector<Output> outputs;
  int64_t workspace_bytes = 0;
  bool names_nodes = true;
};

// Times what happens until the end of its scope, if there is a profile.
class Stopwatch {
 public:
  Stopwatch(std::vector<ProfileEntry>* profile,
            std::span<const std::shared_ptr<const ops::Site>> sites);
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch();

 private:
  std::vector<ProfileEntry>* profile_;
  size_t entry_ = 0;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace einloom::model

#endif  // ENGINE_MODEL_EXECUTABLE_H_
