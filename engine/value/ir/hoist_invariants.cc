// No operation on integers can fail or trap, so it may run although its loop has no rounds.
#include <algorithm>

#include "engine/value/ir/builder.h"
#include "engine/value/ir/schedule.h"

namespace einloom::value::ir {
namespace {

bool IsOnIntegers(const Function& function, const Instruction& instruction) {
  return instruction.kind == Kind::kApply &&
         KindOf(function[instruction.operands.back()].type.dtype) <= DTypeKind::kInteger;
}

void MoveOut(Function& function, Id loop, Block& before) {
  Ids varying = {loop};
  std::erase_if(function[loop].blocks[0], [&](Id id) {
    const bool moves =
        IsOnIntegers(function, function[id]) &&
        std::ranges::none_of(function[id].operands, [&](Id in) { return varying.contains(in); });
    if (moves) {
      before.push_back(id);
    } else {
      varying.insert(id);
    }
    return moves;
  });
}

// NOLINTNEXTLINE(misc-no-recursion): recording limits how deep blocks nest.
void Hoist(Function& function, Block& block, bool in_nest) {
  Block kept;
  for (const Id id : block) {
    const bool is_nest = IsFor(function[id]) && (in_nest || HasIndependentLoop(function, {id}));
    for (Block& inner : function[id].blocks) Hoist(function, inner, in_nest || is_nest);
    if (is_nest) MoveOut(function, id, kept);
    kept.push_back(id);
  }
  block = std::move(kept);
}

}  // namespace

void HoistInvariants(Function& function) { Hoist(function, function.body, false); }

}  // namespace einloom::value::ir
