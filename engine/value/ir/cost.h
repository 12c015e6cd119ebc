// A rough model of the time that scheduled code takes, in simple instructions.
#ifndef ENGINE_VALUE_IR_COST_H_
#define ENGINE_VALUE_IR_COST_H_

#include "engine/value/ir/ir.h"

namespace einloom::value::ir {

inline constexpr double kAssumedRounds = 64;  // Of a loop whose count isn't known.

bool IsInnermost(const Function& function, const Instruction& loop);

// One run of a block, as it stands.
double CostOf(const Function& function, const Block& block, int vector_bytes);

// One round of a loop, once LLVM has done what it can for it.
double CostOfRound(const Function& function, Id loop, int vector_bytes);

}  // namespace einloom::value::ir

#endif  // ENGINE_VALUE_IR_COST_H_
