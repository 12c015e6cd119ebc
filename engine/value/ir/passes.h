// The passes over a recorded module. None changes what it computes.
#ifndef ENGINE_VALUE_IR_PASSES_H_
#define ENGINE_VALUE_IR_PASSES_H_

#include "engine/value/ir/ir.h"

namespace einloom::value::ir {

// Runs them all, in the order below, and those of schedule.h before the last.
void RunPasses(Module& module);

// Sets Function::writes.
void FindWrites(Module& module);

// Folds what recording had to leave open, since it couldn't know that a variable or an array would
// never change. Joins equal expressions, and drops branches and loops that never run.
void Simplify(const Module& module, Function& function);

// Drops each check that follows from the ranges of integers, and from the branches and checks
// around it.
void RemoveChecks(Function& function);

void RemoveDeadCode(Function& function);

// About a quarter of a millisecond of instructions.
inline constexpr int64_t kWorkBetweenPolls = 1 << 20;

// Marks the loops and functions that may run for longer than that.
void PlacePolls(Module& module);

}  // namespace einloom::value::ir

#endif  // ENGINE_VALUE_IR_PASSES_H_
