// Adds kernels to the compiled module, each once, however many steps and variants have it. They are
// lowered as for the engine, but never poll, and call the hooks of runtime_code.h.
#ifndef ENGINE_AOT_KERNEL_CODE_H_
#define ENGINE_AOT_KERNEL_CODE_H_

#include <cstdint>
#include <map>
#include <string>

#include "engine/core/memory_budget.h"
#include "engine/value/program.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace einloom::aot {

struct KernelCode {
  // An Entry. If the kernel has tiles, a Chunk of their units, whose captures are the addresses.
  llvm::Function* function = nullptr;
  int64_t scratch_bytes = 0;            // On the calling thread.
  int64_t scratch_bytes_of_thread = 0;  // On each that shares its loops.
  Reservation reservation;              // For what LLVM will make of it.
};

class KernelTable {
 public:
  KernelTable(llvm::Module& module, MemoryBudget& budget) : module_(module), budget_(budget) {}

  // `units` is the position of the parameter for the range of units, or -1 if it has no tiles.
  const KernelCode& CodeOf(const value::Program& program, int64_t units);

 private:
  llvm::Module& module_;
  MemoryBudget& budget_;
  std::map<std::pair<std::string, int64_t>, KernelCode> kernels_;  // By a hash of their IR.
};

}  // namespace einloom::aot

#endif  // ENGINE_AOT_KERNEL_CODE_H_
