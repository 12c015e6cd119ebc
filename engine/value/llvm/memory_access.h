// The LLVM instructions that read and write arrays. In memory a bool is a byte, and any but 0 is
// true.
#ifndef ENGINE_VALUE_LLVM_MEMORY_ACCESS_H_
#define ENGINE_VALUE_LLVM_MEMORY_ACCESS_H_

#include <llvm/IR/IRBuilder.h>

#include "engine/value/datum.h"

namespace einloom::value::internal {

struct LaneAddresses {
  Type type;
  llvm::Value* array;
  llvm::Value* offset;
  llvm::Value* count;  // Of the lanes that are touched.
  int64_t stride;
};

llvm::Type* StoredType(llvm::IRBuilderBase& builder, DType dtype);

llvm::Value* EmitLoad(llvm::IRBuilderBase& builder, const LaneAddresses& at);
void EmitPrefetch(llvm::IRBuilderBase& builder, const LaneAddresses& at);
void EmitStore(llvm::IRBuilderBase& builder, const LaneAddresses& at, llvm::Value* value);

// With zeros, if `source` is null.
void EmitFill(llvm::IRBuilderBase& builder, llvm::Value* array, llvm::Value* source, DType dtype,
              int64_t count);

}  // namespace einloom::value::internal

#endif  // ENGINE_VALUE_LLVM_MEMORY_ACCESS_H_
