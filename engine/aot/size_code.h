// Writes LLVM IR that works out one variant's formulas of sizes. Each value is computed once, where
// it is first asked for, so that place must dominate all later uses.
#ifndef ENGINE_AOT_SIZE_CODE_H_
#define ENGINE_AOT_SIZE_CODE_H_

#include <llvm/IR/IRBuilder.h>

#include <map>
#include <tuple>
#include <vector>

#include "engine/core/size_parts.h"
#include "engine/exec/program.h"

namespace einloom::aot {

class SizeCode {
 public:
  struct Places {
    std::vector<llvm::Value*> positions;  // In the workspace, by buffer.
    llvm::Value* bytes = nullptr;         // A multiple of a cache line.
  };

  // `sizes` points to an int64 for each symbol. Unless it `checks`, nothing may overflow.
  SizeCode(llvm::IRBuilder<>& builder, llvm::Value* sizes, bool checks)
      : builder_(builder), sizes_(sizes), checks_(checks), fails_(builder.getFalse()) {}

  llvm::Value* operator()(const Size& size);
  llvm::Value* Add(llvm::Value* a, llvm::Value* b) { return Apply(Op::kAdd, a, b); }
  llvm::Value* Multiply(llvm::Value* a, llvm::Value* b) { return Apply(Op::kMultiply, a, b); }
  llvm::Value* Max(llvm::Value* a, llvm::Value* b) { return Apply(Op::kMax, a, b); }
  llvm::Value* WholeLines(llvm::Value* bytes);

  // As PlacesFor.
  Places Place(const Program& program);

  void Require(const SizeCondition& condition);
  // Whether a condition has failed or a formula has overflowed.
  llvm::Value* fails() const { return fails_; }
  // The open sizes that it has worked out.
  const Sizes& asked() const { return asked_; }

 private:
  enum class Op : uint8_t { kAdd, kMultiply, kMax, kAnd, kDivide };

  llvm::Value* ValueOf(const SizeVariable& variable);
  llvm::Value* Apply(Op op, llvm::Value* a, llvm::Value* b);
  llvm::Value* Write(Op op, llvm::Value* a, llvm::Value* b);
  llvm::Value* Checked(llvm::Intrinsic::ID intrinsic, llvm::Value* a, llvm::Value* b);
  llvm::Value* Floored(llvm::Value* a, llvm::Value* b);
  void FailIf(llvm::Value* condition) { fails_ = builder_.CreateOr(condition, fails_); }

  llvm::IRBuilder<>& builder_;
  llvm::Value* sizes_;
  bool checks_;
  llvm::Value* fails_;
  Sizes asked_;
  std::map<int, llvm::Value*> variables_;
  std::map<std::tuple<Op, llvm::Value*, llvm::Value*>, llvm::Value*> results_;
};

}  // namespace einloom::aot

#endif  // ENGINE_AOT_SIZE_CODE_H_
