#include "engine/value/ir/passes.h"

#include "engine/value/ir/schedule.h"

namespace einloom::value::ir {

void FindWrites(Module& module) {
  for (Function& function : module.functions)
    function.writes.assign(function.parameters.size(), false);
  // Functions may call each other in a cycle.
  for (bool changed = true; std::exchange(changed, false);) {
    for (Function& function : module.functions) {
      Walk(function, function.body, [&](Id id) {
        ForEachWritten(module, function[id], [&](Id array) {
          if (function[array].kind != Kind::kParameter || function.writes[function[array].number])
            return;
          function.writes[function[array].number] = changed = true;
        });
      });
    }
  }
}

void RunPasses(Module& module) {
  FindWrites(module);
  for (Function& function : module.functions) {
    // A branch that the first round drops may hold the only assignment to a variable.
    Simplify(module, function);
    Simplify(module, function);
    // A branch's condition helps only if it names the same register as the index, as it now does.
    RemoveChecks(function);
    RemoveDeadCode(function);
  }
  Schedule(module);
  // Last, so that it counts only the work that is left.
  PlacePolls(module);
}

}  // namespace einloom::value::ir
