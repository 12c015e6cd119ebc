// For a compiler with an LLVM module of its own. This is the only header that needs LLVM's.
#ifndef ENGINE_VALUE_LLVM_EMIT_INTO_H_
#define ENGINE_VALUE_LLVM_EMIT_INTO_H_

#include <llvm/IR/IRBuilder.h>

#include <functional>

#include "engine/value/context.h"

namespace einloom::value {

// Records `body` in an emit context, where Values can be made from the llvm::Values of the
// builder's function, and emits it at the builder's position. The code is as dump.h describes, and
// is inlined by LLVM's usual passes. An array that is written may not overlap another that has a
// different pointer.
//
// Returns an i32, which is 0 unless a check or an allocation failed.
llvm::Value* EmitInto(llvm::IRBuilderBase& builder, const std::function<void()>& body,
                      const ContextOptions& options = {});

}  // namespace einloom::value

#endif  // ENGINE_VALUE_LLVM_EMIT_INTO_H_
