// The kernels whose code is generated: products, loops and opaque bodies. The last two may instead
// be interpreted each time that they run, from the same definitions.
#ifndef ENGINE_STEPS_GENERATED_STEPS_H_
#define ENGINE_STEPS_GENERATED_STEPS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/exec/tuned_kernel.h"
#include "engine/steps/tile_plan.h"
#include "engine/value/function.h"
#include "engine/value/program.h"

namespace einloom {

struct CodeOptions {
  const Target& target;
  MemoryBudget* budget = nullptr;  // For a kernel's globals.
  bool compiles = true;
  bool checks_accesses =
      false;               // A nest's indices are right by construction, so this is for tests.
  bool may_split = false;  // Whether the caller could fuse less.
};

// Thrown in place of a refusal for a kernel that is past the limit, if it may be split.
struct FusedTooMuch {};

// It ignores alpha and beta.
std::unique_ptr<StepKernel> MakeCompiledProduct(const TilePlan& plan, int64_t tasks,
                                                const CodeOptions& options);

// Runs the nests in turn, and takes all their arrays.
std::shared_ptr<TunedKernel> MakeLoops(std::vector<Nest> nests, const CodeOptions& options);

// `definition` takes `inputs` and returns new row-major arrays like `results`. The kernel takes
// both, and checks its indices.
std::shared_ptr<TunedKernel> MakeOpaque(std::string name, value::Definition definition,
                                        const std::vector<value::Parameter>& inputs,
                                        const std::vector<value::Parameter>& results,
                                        const CodeOptions& options);

}  // namespace einloom

#endif  // ENGINE_STEPS_GENERATED_STEPS_H_
