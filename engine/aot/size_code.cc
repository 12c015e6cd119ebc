#include "engine/aot/size_code.h"

#include <set>

#include "base/call_scope.h"
#include "engine/core/memory_pool.h"

namespace einloom::aot {

// NOLINTBEGIN(misc-no-recursion): Size limits the depth of quotients.
llvm::Value* SizeCode::operator()(const Size& size) {
  llvm::Value* sum = builder_.getInt64(0);
  for (const SizeProduct& product : ProductsOf(size)) {
    llvm::Value* term = builder_.getInt64(product.factor);
    for (const SizeVariable& variable : product.variables) term = Multiply(term, ValueOf(variable));
    sum = Add(sum, term);
  }
  if (!llvm::isa<llvm::Constant>(sum)) asked_.push_back(size);
  return sum;
}

llvm::Value* SizeCode::ValueOf(const SizeVariable& variable) {
  llvm::Value*& value = variables_[variable.id];
  if (value != nullptr) return value;
  if (variable.symbol < 0) {
    llvm::Value* dividend = (*this)(variable.dividend);
    return value = Apply(Op::kDivide, dividend, (*this)(variable.divisor));
  }
  llvm::Type* type = builder_.getInt64Ty();
  return value =
             builder_.CreateLoad(type, builder_.CreateConstGEP1_64(type, sizes_, variable.symbol));
}
// NOLINTEND(misc-no-recursion)

llvm::Value* SizeCode::Apply(Op op, llvm::Value* a, llvm::Value* b) {
  if (op == Op::kAdd || op == Op::kMultiply) {
    llvm::Value* neutral = builder_.getInt64(op == Op::kAdd ? 0 : 1);
    if (a == neutral || b == neutral) return a == neutral ? b : a;
  }
  if (op == Op::kMax && a == b) return a;
  llvm::Value*& result = results_[{op, a, b}];
  if (result == nullptr) result = Write(op, a, b);
  return result;
}

llvm::Value* SizeCode::Write(Op op, llvm::Value* a, llvm::Value* b) {
  switch (op) {
    case Op::kAdd:
      return checks_ ? Checked(llvm::Intrinsic::sadd_with_overflow, a, b)
                     : builder_.CreateAdd(a, b);
    case Op::kMultiply:
      return checks_ ? Checked(llvm::Intrinsic::smul_with_overflow, a, b)
                     : builder_.CreateMul(a, b);
    case Op::kMax:
      return builder_.CreateSelect(builder_.CreateICmpSLT(a, b), b, a);
    case Op::kAnd:
      return builder_.CreateAnd(a, b);
    default:
      return Floored(a, b);
  }
}

llvm::Value* SizeCode::Checked(llvm::Intrinsic::ID intrinsic, llvm::Value* a, llvm::Value* b) {
  llvm::Value* pair = builder_.CreateBinaryIntrinsic(intrinsic, a, b);
  FailIf(builder_.CreateExtractValue(pair, 1));
  return builder_.CreateExtractValue(pair, 0);
}

// A division that would trap gets the divisor 1, and fails.
llvm::Value* SizeCode::Floored(llvm::Value* a, llvm::Value* b) {
  if (checks_) {
    llvm::Value* is_wrong = builder_.CreateOr(
        builder_.CreateIsNull(b), builder_.CreateICmpEQ(a, builder_.getInt64(INT64_MIN)));
    FailIf(is_wrong);
    b = builder_.CreateSelect(is_wrong, builder_.getInt64(1), b);
  }
  llvm::Value* rest = builder_.CreateSRem(a, b);
  llvm::Value* was_rounded_up = builder_.CreateAnd(
      builder_.CreateIsNotNull(rest), builder_.CreateIsNeg(builder_.CreateXor(rest, b)));
  return builder_.CreateSub(builder_.CreateSDiv(a, b),
                            builder_.CreateZExt(was_rounded_up, a->getType()));
}

llvm::Value* SizeCode::WholeLines(llvm::Value* bytes) {
  return Apply(Op::kAnd, Add(bytes, builder_.getInt64(kCacheLineBytes - 1)),
               builder_.getInt64(-kCacheLineBytes));
}

SizeCode::Places SizeCode::Place(const Program& program) {
  Places places;
  for (const Program::Buffer& buffer : program.buffers)
    places.positions.push_back(builder_.getInt64(buffer.position));
  places.bytes = builder_.getInt64(
      program.stack.empty() ? RoundUp(program.workspace_bytes, kCacheLineBytes) : 0);
  std::vector<llvm::Value*> ends(program.buffers.size());
  std::set<llvm::Value*> counted;
  for (const auto& [buffer, below] : program.stack) {
    Poll(kWorkOfNode * std::ssize(below));
    llvm::Value* start = nullptr;
    for (const int lower : below) start = start == nullptr ? ends[lower] : Max(start, ends[lower]);
    if (start == nullptr) start = builder_.getInt64(0);
    places.positions[buffer] = start;
    ends[buffer] = Add(start, WholeLines((*this)(program.buffers[buffer].bytes)));
    if (counted.insert(ends[buffer]).second) places.bytes = Max(places.bytes, ends[buffer]);
  }
  return places;
}

void SizeCode::Require(const SizeCondition& condition) {
  llvm::Value* left = (*this)(condition.left);
  llvm::Value* right = (*this)(condition.right);
  llvm::Value* outcome = condition.is_equality ? builder_.CreateICmpEQ(left, right)
                                               : builder_.CreateICmpSLT(left, right);
  FailIf(condition.holds ? builder_.CreateNot(outcome) : outcome);
}

}  // namespace einloom::aot
