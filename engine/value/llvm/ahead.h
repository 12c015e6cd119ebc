// Turns an LLVM module into an object file for any TargetCpu. The object needs only libc and libm:
// lowering converts 16-bit floats itself, and atomics and stack probes are inline, so there is no
// call of a compiler's support library. Thread-safe, for different LLVMContexts.
//
//   llvm::Module module(name, context);
//   PrepareModule(module, cpu);
//   ... Lower() the kernels, and add the public functions ...
//   std::string object = EmitModule(module, cpu);
#ifndef ENGINE_VALUE_LLVM_AHEAD_H_
#define ENGINE_VALUE_LLVM_AHEAD_H_

#include <string>

#include "engine/value/llvm/backend.h"
#include "engine/value/target_cpu.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace einloom::value::internal {

// Gives an empty module its triple and data layout, and the features that lowering may use.
void PrepareModule(llvm::Module& module, const TargetCpu& cpu);

// Has `function` run on every CPU of the architecture, as all must that runs before the test of the
// CPU. Other functions are not inlined into it, so it may call them once the test has passed.
void KeepToBaseline(llvm::Function& function);

// Adds an internal `i1 ()`, which tells whether the CPU that runs it has the features of `cpu`. It
// runs on any CPU and any thread, and costs one load after its first call.
llvm::Function* DefineCpuTest(llvm::Module& module, const TargetCpu& cpu);

// Optimises the module and compiles it. Throws Error if the current call is stopped.
std::string EmitModule(llvm::Module& module, const TargetCpu& cpu, Output output = Output::kObject);

}  // namespace einloom::value::internal

#endif  // ENGINE_VALUE_LLVM_AHEAD_H_
