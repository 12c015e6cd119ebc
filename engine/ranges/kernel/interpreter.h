// Runs a kernel's IR on bounds in place of numbers. A run that fails a check has no results, so
// what follows a check may take it for granted.
#ifndef ENGINE_RANGES_KERNEL_INTERPRETER_H_
#define ENGINE_RANGES_KERNEL_INTERPRETER_H_

#include <map>
#include <vector>

#include "engine/ranges/kernel/memory.h"
#include "engine/ranges/kernel/summary.h"
#include "engine/value/ir/ir.h"

namespace einloom::ranges::kernel {

class Interpreter {
 public:
  // The state has a slot for each global, and then for each parameter and result. With `unrolls`,
  // short loops and recursions are followed step by step.
  Interpreter(const value::ir::Module& module, State& state, bool unrolls)
      : module_(module), state_(state), values_(state.values), unrolls_(unrolls) {}

  // This and the private functions that return bool say whether the code may come to its end.
  bool RunKernel();

 private:
  using Id = value::ir::Id;
  using Block = value::ir::Block;
  using Instruction = value::ir::Instruction;

  // A value, or a slot and the offset at which the function sees it start.
  struct Register {
    int slot = -1;
    ValueId value = kNoValue;
  };

  struct Frame {
    const value::ir::Function& function;
    std::vector<Register> registers;
    Frame* caller = nullptr;
  };

  // The cells that a load or a store reaches.
  struct Access {
    int slot = 0;
    Region region;
    bool exact = false;  // It reaches all of them.
    Values::Key which;
  };

  const Instruction& At(Id id) const { return frame_->function[id]; }
  ValueId ValueOf(Id id);
  ValueId Integer(int64_t number);
  Register ArrayOf(Id id) const;
  ValueId OffsetIn(const Register& array, Id offset);
  int NewSlot(const Slot& slot);

  bool Enter(const value::ir::Function& function, const std::vector<Register>& arguments);
  bool Run(const Block& block);
  bool Execute(Id id);
  int64_t MostElementsOf(const Instruction& allocation);
  ValueId Shuffle(const Instruction& shuffle);
  Access AccessOf(const Instruction& instruction, int lanes);
  ValueId Load(const Instruction& load);
  void Store(const Instruction& store);
  void Fill(const Instruction& fill);
  bool If(const Instruction& branch);
  bool Call(const Instruction& call);

  // In loops.cc.
  bool For(Id id);
  bool While(const Instruction& loop);
  double Summarise(const Instruction& instruction, Loop loop);
  double CostOf(const Block& block);
  double UnrollingAllowance() const;

  const value::ir::Module& module_;
  State& state_;
  Values& values_;
  bool unrolls_;
  Frame* frame_ = nullptr;
  int depth_ = 0;  // Of blocks, through all calls.
  bool in_summary_ = false;
  std::map<const Block*, double> costs_;
};

}  // namespace einloom::ranges::kernel

#endif  // ENGINE_RANGES_KERNEL_INTERPRETER_H_
