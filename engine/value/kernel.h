// From a definition to machine code that runs in this process. LLVM is first touched by Compile.
#ifndef ENGINE_VALUE_KERNEL_H_
#define ENGINE_VALUE_KERNEL_H_

#include <memory>
#include <span>
#include <vector>

#include "engine/value/context.h"
#include "engine/value/function.h"
#include "engine/value/kernel_cache.h"
#include "engine/value/program.h"

namespace einloom::value {

// Calls `definition` once, in an emit context, with an array for each parameter.
Program Emit(const Definition& definition, const std::vector<Parameter>& parameters,
             const ContextOptions& options = {});

// Calls `definition` in a new compute context.
std::vector<Value> Compute(const Definition& definition, const std::vector<Value>& arguments,
                           const ContextOptions& options = {}, const RunOptions& limits = {});

// Parameters with the names, types and layouts of these arrays.
std::vector<Parameter> ParametersLike(const std::vector<Value>& arrays);

struct CompileOptions {
  KernelCache* cache = nullptr;
  MemoryBudget* budget = nullptr;  // For the kernel's globals.
};

// Thread-safe, though runs take turns if it has globals. Copies share the code and the globals, and
// keep both alive.
class Kernel {
 public:
  const Program& program() const;

  // Each argument has its parameter's type and layout. One that the kernel writes may not overlap
  // another. Throws Error if a check fails or a limit is passed; arguments may then be partly
  // written.
  std::vector<Value> Run(const std::vector<Value>& arguments, const RunOptions& limits = {}) const;

  // The same, but unverified and without allocating: the address of element 0 of each parameter,
  // and then of each result.
  void RunOn(std::span<void* const> addresses, const RunOptions& limits = {}) const;

 private:
  friend Kernel Compile(const Program& program, const CompileOptions& options);

  struct State;

  explicit Kernel(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

// For this machine's CPU.
Kernel Compile(const Program& program, const CompileOptions& options = {});

}  // namespace einloom::value

#endif  // ENGINE_VALUE_KERNEL_H_
