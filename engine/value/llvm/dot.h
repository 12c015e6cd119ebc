// The integer dot products, in the best instructions that the module's CPU has.
#ifndef ENGINE_VALUE_LLVM_DOT_H_
#define ENGINE_VALUE_LLVM_DOT_H_

#include <llvm/IR/IRBuilder.h>

#include "engine/value/datum.h"

namespace einloom::value::internal {

// `op` is kDotShorts, kDotBytes or kDotSmallBytes, and the operands have any number of 32-bit
// lanes.
llvm::Value* EmitDot(llvm::IRBuilderBase& builder, Op op, llvm::Value* a, llvm::Value* b,
                     llvm::Value* sum);

}  // namespace einloom::value::internal

#endif  // ENGINE_VALUE_LLVM_DOT_H_
