#include <algorithm>

#include "engine/value/ir/passes.h"

namespace einloom::value::ir {
namespace {

// Goes backwards, so that all the uses of a register are seen before it is.
void Sweep(Function& function, Block& block, std::vector<bool>& used) {
  Block kept;
  for (auto id = block.rbegin(); id != block.rend(); ++id) {
    Instruction& instruction = function[*id];
    const Kind kind = instruction.kind;
    if (kind == Kind::kWhile) used[instruction.operands[0]] = true;
    for (Block& inner : instruction.blocks) Sweep(function, inner, used);
    const bool only_a_value = kind <= Kind::kGet || kind == Kind::kLoad || kind == Kind::kAllocate;
    const bool hollow = kind != Kind::kWhile && !instruction.blocks.empty() &&
                        std::ranges::all_of(instruction.blocks, &Block::empty);
    if (hollow || (only_a_value && !used[*id])) continue;
    for (const Id operand : instruction.operands) used[operand] = true;
    kept.push_back(*id);
  }
  block.assign(kept.rbegin(), kept.rend());
}

}  // namespace

void RemoveDeadCode(Function& function) {
  std::vector<bool> used(function.instructions.size());
  Sweep(function, function.body, used);
}

}  // namespace einloom::value::ir
