// For kernels that are made from a user's loops, which nobody has scheduled: arrays whose size only
// running tells, and loops that the passes of ir/schedule.h may rearrange.
#ifndef ENGINE_VALUE_DESCRIBED_LOOPS_H_
#define ENGINE_VALUE_DESCRIBED_LOOPS_H_

#include <functional>

#include "engine/value/value.h"

namespace einloom::value {

// A row-major array whose elements must be written before they are read. No size is negative, and
// its bytes fit an int64. It is charged to the budget of the run, and is new in each round of a
// loop.
Value AllocateOpen(DType dtype, const Index& sizes);

// A loop in which no round writes what another touches. Compiled, its rounds may become the lanes
// of vectors. With `threads` they may share the threads too, if there turns out to be enough work.
void ForIndependent(const Operand& count, bool threads, const std::function<void(Scalar)>& body);

}  // namespace einloom::value

#endif  // ENGINE_VALUE_DESCRIBED_LOOPS_H_
