// Memory for tensors that stay for long, such as weights. The pool would round each up to whole
// huge pages, and keep them once they are freed. Here they lie side by side and share such pages.
#ifndef ENGINE_CORE_LASTING_MEMORY_H_
#define ENGINE_CORE_LASTING_MEMORY_H_

#include "engine/core/tensor.h"

namespace einloom {

// As AllocateTensor.
Tensor AllocateLastingTensor(DType dtype, Shape shape, MemoryBudget* budget);

// Gives the system what the pool and malloc hold unused, after work that is done only once.
void ReturnUnusedMemory();

}  // namespace einloom

#endif  // ENGINE_CORE_LASTING_MEMORY_H_
