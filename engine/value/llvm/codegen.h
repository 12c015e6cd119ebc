// The last stage of compiling, for this machine or another.
#ifndef ENGINE_VALUE_LLVM_CODEGEN_H_
#define ENGINE_VALUE_LLVM_CODEGEN_H_

#include <memory>
#include <string>

#include "engine/value/llvm/backend.h"

namespace llvm {
class Module;
class Target;
class TargetMachine;
}  // namespace llvm

namespace einloom::value::internal {

// Makes LLVM ready to compile for this machine. Thread-safe.
const llvm::Target& NativeTarget();

// Its code is position-independent, and rounds each operation as it is written. LLVM ends the
// process if it doesn't know `cpu`.
std::unique_ptr<llvm::TargetMachine> NewMachine(const llvm::Target& target,
                                                const std::string& triple, const std::string& cpu,
                                                const std::string& features);

std::string OptimiseAndEmit(llvm::Module& module, llvm::TargetMachine& machine, Output output);

}  // namespace einloom::value::internal

#endif  // ENGINE_VALUE_LLVM_CODEGEN_H_
