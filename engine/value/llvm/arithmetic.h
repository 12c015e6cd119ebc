// The LLVM instructions for each operation, which give the bits that fold.h does. A bool is an i1,
// and a 16-bit float an i16, so that no CPU needs a support library to convert one.
#ifndef ENGINE_VALUE_LLVM_ARITHMETIC_H_
#define ENGINE_VALUE_LLVM_ARITHMETIC_H_

#include <llvm/IR/IRBuilder.h>

#include <span>

#include "engine/value/datum.h"
#include "engine/value/special.h"

namespace einloom::value::internal {

llvm::Type* LlvmType(llvm::LLVMContext& context, Type type);

// `lanes` has one entry, or one for each lane.
llvm::Constant* LlvmConstant(llvm::LLVMContext& context, Type type,
                             std::span<const uint64_t> lanes);

// `operand` is the type of the last operand.
llvm::Value* EmitOperation(llvm::IRBuilderBase& builder, Op op, DType operand, Type result,
                           std::span<llvm::Value* const> in);

llvm::Value* EmitSpecial(llvm::IRBuilderBase& builder, Special function,
                         std::span<llvm::Value* const> in);

llvm::Value* EmitShuffle(llvm::IRBuilderBase& builder, llvm::Value* first, llvm::Value* second,
                         std::span<const uint64_t> picks);

}  // namespace einloom::value::internal

#endif  // ENGINE_VALUE_LLVM_ARITHMETIC_H_
