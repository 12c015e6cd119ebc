// The kernels whose code is generated: products, loops and opaque bodies. The last two may instead
// be interpreted each time that they run, from the same definitions.
#ifndef ENGINE_STEPS_GENERATED_STEPS_H_
#define ENGINE_STEPS_GENERATED_STEPS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/exec/tuned_kernel.h"
#include "engine/steps/tile_plan.h"
#include "engine/value/function.h"
#include "engine/value/program.h"

namespace einloom {

class KernelSizes;

struct CodeOptions {
  const Target& target;
  MemoryBudget* budget = nullptr;  // For a kernel's globals.
  bool compiles = true;
  bool checks_accesses =
      false;               // A nest's indices are right by construction, so this is for tests.
  bool may_split = false;  // Whether the caller could fuse less.
  // If present, compiling is left here, to be done on any threads before a kernel is used.
  std::vector<std::function<void()>>* later = nullptr;
};

// Thrown in place of a refusal for a kernel that is past the limit, if it may be split.
struct FusedTooMuch {};

using CountTasks = int64_t (*)(int64_t units, double cycles, int threads);

// It ignores alpha and beta.
std::unique_ptr<StepKernel> MakeCompiledProduct(const TilePlan& plan, CountTasks count_tasks,
                                                const CodeOptions& options);

// Runs the nests in turn, and takes all their arrays.
std::shared_ptr<TunedKernel> MakeLoops(std::vector<Nest> nests, const CodeOptions& options);

// A kernel that `write` gives, of an array for each parameter. It asks for sizes only if `is_open`.
std::shared_ptr<TunedKernel> MakeWritten(
    std::string description,
    const std::function<void(const std::vector<value::Value>&, KernelSizes&)>& write,
    std::vector<value::Parameter> parameters, bool is_open, const CodeOptions& options);

// `definition` takes `inputs` and returns new row-major arrays like `results`. The kernel takes
// both, and checks its indices.
std::shared_ptr<TunedKernel> MakeOpaque(std::string name, value::Definition definition,
                                        const std::vector<value::Parameter>& inputs,
                                        const std::vector<value::Parameter>& results,
                                        const CodeOptions& options);

// The same for row-major arrays of open sizes. `fill` gets them all, and the last `zeroed` are
// cleared for it.
struct OpenArray {
  DType dtype = DType::kFloat32;
  Sizes shape;
};
std::shared_ptr<TunedKernel> MakeOpenOpaque(
    std::string name, const std::function<void(const std::vector<value::Value>&)>& fill,
    const std::vector<OpenArray>& arrays, size_t zeroed, const CodeOptions& options);

// Has `fill` write `contents` to its one array.
struct TableContents;
std::shared_ptr<TunedKernel> MakeFill(std::function<void(void*, const SizeValues&)> fill,
                                      TableContents contents);

}  // namespace einloom

#endif  // ENGINE_STEPS_GENERATED_STEPS_H_
