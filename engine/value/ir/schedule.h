// The passes for loops that are marked independent, which a user has written one element at a time.
// None changes a bit of what a kernel computes, or which of its checks fails first. They leave
// alone each nest of loops that has no such mark.
#ifndef ENGINE_VALUE_IR_SCHEDULE_H_
#define ENGINE_VALUE_IR_SCHEDULE_H_

#include "engine/value/ir/ir.h"

namespace einloom::value::ir {

// Runs them all on the kernel's function, and keeps what it was in Module::unscheduled.
void Schedule(Module& module);

// Moves arithmetic on integers out of the loops that don't change it.
void HoistInvariants(Function& function);

// Tests before a nest whether its checks of indices hold in every round, and then runs a copy of it
// without them.
void HoistChecks(Function& function);

// Makes neighbouring rounds of a loop the lanes of vectors, where that promises to be faster than
// what LLVM does with the loops inside it.
void Vectorise(Function& function, int vector_bytes);

// Spreads the threads over the loops within a short parallel one, and keeps a nest that turns out
// to have little work on one thread.
void ShareThreads(Function& function, int vector_bytes);

}  // namespace einloom::value::ir

#endif  // ENGINE_VALUE_IR_SCHEDULE_H_
