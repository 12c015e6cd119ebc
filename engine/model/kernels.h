// Turns nests, contractions and opaque kernels into functions of their arrays' addresses. They are
// compiled, or else interpreted each time that they run, from the same definitions.
#ifndef ENGINE_MODEL_KERNELS_H_
#define ENGINE_MODEL_KERNELS_H_

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/model/executable.h"
#include "engine/model/services.h"
#include "engine/model/tiles.h"

namespace einloom::model {

// Lets the executables of one model share their packed weights, for as long as any uses them.
// Thread-safe.
class PackedWeights {
 public:
  Tensor Get(const Nest& nest, const TilePlan& plan, const Tensor& source, MemoryBudget* budget);

 private:
  struct Entry {
    Tensor source;  // So that its address can't come to mean other weights.
    Tensor packed;
  };

  std::mutex mutex_;  // Guards `entries_`.
  std::map<std::pair<const void*, std::vector<int64_t>>, std::weak_ptr<Entry>> entries_;
};

struct KernelOptions {
  const Services& services;
  const CallContext& context;
  PackedWeights* weights = nullptr;  // Null if kernels are interpreted.
  size_t most_fused = 64;            // Primitives in one kernel. It bounds LLVM's time.

  bool compiles() const { return weights != nullptr; }
};

// Thrown in place of a refusal for a kernel that is past the limit, while less could be fused.
struct FusedTooMuch {};

// Runs the nests in turn, and takes the addresses of all their arrays.
Executable::Function MakeLoops(std::vector<Nest> nests, const KernelOptions& options);

Executable::Function MakeTiles(Nest nest, TilePlan plan, const KernelOptions& options);

// On the einsum engine's planner and general kernels. `strides` has the result's last.
Executable::Function MakeContraction(const ops::Primitive& product,
                                     const std::vector<Strides>& strides,
                                     const KernelOptions& options);

// Takes row-major inputs, and then results.
Executable::Function MakeOpaque(const ops::Primitive& kernel, const KernelOptions& options);

}  // namespace einloom::model

#endif  // ENGINE_MODEL_KERNELS_H_
