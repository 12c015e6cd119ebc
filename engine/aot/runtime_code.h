// What a kernel asks of the engine, as functions within the compiled module: the hooks of
// value/task.h. Arrays come from the caller's workspace, and threads from the caller's
// parallel-for.
#ifndef ENGINE_AOT_RUNTIME_CODE_H_
#define ENGINE_AOT_RUNTIME_CODE_H_

#include <cstddef>
#include <cstdint>

#include "engine/value/task.h"

namespace llvm {
class Module;
}

namespace einloom::aot {

// The header's einloom_threads. Like the next, it has the same layout on every target.
struct Threads {
  int32_t count;
  void (*parallel_for)(void* pool, int32_t count, void (*task)(void*, int32_t), void* data);
  void* pool;
};

// What the kernels take for their Task.
struct CodeTask {
  value::internal::Task task;
  std::byte* scratch;      // Where its next array goes.
  const Threads* threads;  // Null for one thread, and so within a parallel loop.
  std::byte* scratch_of_threads;
  int64_t scratch_bytes_of_thread;
};

// The scratch that the allocating hook takes for an array.
int64_t ScratchFor(int64_t bytes);

// They have internal linkage.
void DefineHooks(llvm::Module& module);

}  // namespace einloom::aot

#endif  // ENGINE_AOT_RUNTIME_CODE_H_
