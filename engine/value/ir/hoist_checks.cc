// The nest as it was written stays as the other side of the test, so an index that is out of bounds
// is still reported by its own check, in its own round.
#include <unordered_map>

#include "engine/value/ir/schedule.h"
#include "engine/value/ir/spans.h"

namespace einloom::value::ir {
namespace {

// Each is left out of the copy. A check maps to itself, and a choice to what it always chooses.
using Omissions = std::unordered_map<Id, Id>;

// NOLINTBEGIN(misc-no-recursion): recording limits how deep blocks nest.
class Premises {
 public:
  Premises(Builder& before, Id nest)
      : before_(before), function_(before.function()), spans_(before, nest) {
    all = before.Constant(true);
    Visit(nest);
  }

  Id all = 0;
  Omissions omissions;

 private:
  // What is under a branch stays, since the branch may be what keeps its index within bounds.
  void Visit(Id id) {
    const Instruction instruction = function_[id];
    if (IsFor(instruction)) {
      for (const Id inner : instruction.blocks[0]) Visit(inner);
    } else if (instruction.kind == Kind::kCheck) {
      if (Assume(instruction.operands[0], true)) omissions[id] = id;
    } else if (CountsFromTheEnd(instruction) && Assume(instruction.operands[0], false)) {
      omissions[id] = instruction.operands[2];
      spans_.Equate(id, instruction.operands[2]);
    }
  }

  // Whether it is `i < 0 && ... ? ... : i`, as for a negative index in Python.
  bool CountsFromTheEnd(const Instruction& select) const {
    const auto is = [](const Instruction& it, Op op) {
      return it.kind == Kind::kApply && it.op == op;
    };
    if (!is(select, Op::kSelect) || !is(function_[select.operands[0]], Op::kAnd)) return false;
    const Instruction& sign = function_[function_[select.operands[0]].operands[0]];
    return is(sign, Op::kLess) && sign.operands[0] == select.operands[2];
  }

  bool Assume(Id condition, bool truth) {
    const std::optional<Id> premise = spans_.Surely(condition, truth);
    if (!premise || KnownInteger(function_, *premise) == 0) return false;
    all = before_.Apply(Op::kAnd, {all, *premise});
    return true;
  }

  Builder& before_;
  Function& function_;
  Spans spans_;
};

Block Copy(Function& function, const Block& block, const Omissions& omissions,
           std::unordered_map<Id, Id>& copies) {
  const auto rename = [&](Id id) { return copies.contains(id) ? copies.at(id) : id; };
  Block made;
  for (const Id id : block) {
    if (const auto omitted = omissions.find(id); omitted != omissions.end()) {
      const Id replacement = rename(omitted->second);
      copies[id] = replacement;
      continue;
    }
    Instruction instruction = function[id];
    made.push_back(copies[id] = function.Add({}));
    // The blocks come first, since a While's condition is computed in one.
    for (Block& inner : instruction.blocks) inner = Copy(function, inner, omissions, copies);
    for (Id& operand : instruction.operands) operand = rename(operand);
    function[made.back()] = std::move(instruction);
  }
  return made;
}

class Hoister {
 public:
  explicit Hoister(Function& function) : function_(function) {}

  Block Run(const Block& block) {
    Builder out(function_);
    for (const Id id : block) {
      if (!IsFor(function_[id]) || !HasIndependentLoop(function_, {id}) || !Version(id, out)) {
        Descend(id);
        out.Keep(id);
      }
    }
    return out.Take();
  }

 private:
  // An inner loop may have bounds that are known only once an outer one has loaded them.
  void Descend(Id id) {
    std::vector<Block> blocks = function_[id].blocks;
    for (Block& inner : blocks) inner = Run(inner);
    function_[id].blocks = std::move(blocks);
  }

  bool Version(Id nest, Builder& out) {
    const size_t size = Within(function_, nest).size();
    if (!MayCopy(function_, size)) return false;
    const Premises premises(out, nest);
    const size_t growth = KnownInteger(function_, premises.all) ? 0 : size;
    if (premises.omissions.empty() || !MayCopy(function_, growth_ + growth)) return false;
    growth_ += growth;
    std::unordered_map<Id, Id> copies;
    Block fast = Copy(function_, {nest}, premises.omissions, copies);
    Descend(fast[0]);
    // The other side seldom runs, so no later pass need spend LLVM's time on it.
    Walk(function_, {nest}, [&](Id id) { function_[id].independent = false; });
    out.If(premises.all, std::move(fast), {nest});
    return true;
  }

  Function& function_;
  size_t growth_ = 0;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

void HoistChecks(Function& function) {
  function.body = Hoister(function).Run(Block(function.body));
}

}  // namespace einloom::value::ir
