// What the passes of schedule.h share: questions about loops, and a way to write instructions.
// Adding an instruction may move all the others, so the passes hold ids and copies.
#ifndef ENGINE_VALUE_IR_BUILDER_H_
#define ENGINE_VALUE_IR_BUILDER_H_

#include <functional>
#include <initializer_list>
#include <optional>
#include <unordered_set>

#include "engine/value/ir/ir.h"

namespace einloom::value::ir {

using Ids = std::unordered_set<Id>;

inline bool IsFor(const Instruction& instruction) {
  return instruction.kind == Kind::kFor || instruction.kind == Kind::kParallelFor;
}

// The instruction, and all within it.
Ids Within(const Function& function, Id id);
bool HasIndependentLoop(const Function& function, const Block& block);
std::optional<int64_t> KnownInteger(const Function& function, Id id);
// Of a loop whose bounds are constants.
std::optional<int64_t> KnownRounds(const Function& function, const Instruction& loop);

// Whether a pass may copy so many instructions. LLVM's time grows with the copies.
bool MayCopy(const Function& function, size_t instructions);

// Appends to a block of its own, and folds constants.
class Builder {
 public:
  explicit Builder(Function& function) : function_(function) {}

  Function& function() const { return function_; }
  Block Take() { return std::exchange(block_, {}); }

  Id Append(Instruction instruction);
  void Keep(Id id) { block_.push_back(id); }
  // The instructions that `body` appends, apart from the others.
  Block Collect(const std::function<void()>& body);

  template <typename T>
  Id Constant(T number) {
    return function_.Intern(internal::Known(number));
  }
  Id Int(int64_t number) { return Constant(number); }
  // The result has the type of the last operand, unless it is that of a comparison.
  Id Apply(Op op, std::initializer_list<Id> operands);
  Id Cast(Id operand, DType dtype);
  void For(Instruction loop, const std::function<void(Id index)>& body);
  void If(Id condition, Block yes, Block no = {});

 private:
  Id Apply(Op op, Type type, std::initializer_list<Id> operands);

  Function& function_;
  Block block_;
};

}  // namespace einloom::value::ir

#endif  // ENGINE_VALUE_IR_BUILDER_H_
