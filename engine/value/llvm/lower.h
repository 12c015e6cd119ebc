// Turns a module of our IR into functions of an LLVM module.
#ifndef ENGINE_VALUE_LLVM_LOWER_H_
#define ENGINE_VALUE_LLVM_LOWER_H_

#include <string>

#include "engine/value/ir/ir.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace einloom::value::internal {

enum class Setting : uint8_t {
  kHosted,      // The function is an Entry, and calls the hooks of task.h.
  kStandalone,  // It takes a pointer for each parameter, and needs only the C library.
};

// Adds the kernel as `symbol`, and what it calls with internal linkage. It returns a status.
llvm::Function* Lower(const ir::Module& module, Setting setting, const std::string& symbol,
                      llvm::Module& target);

}  // namespace einloom::value::internal

#endif  // ENGINE_VALUE_LLVM_LOWER_H_
