#include "engine/value/ir/schedule.h"

#include "engine/value/ir/builder.h"
#include "engine/value/ir/passes.h"

namespace einloom::value::ir {

void Schedule(Module& module) {
  Function& kernel = module.functions[0];
  if (!HasIndependentLoop(kernel, kernel.body)) return;
  module.unscheduled = kernel;
  const auto tidy = [&] {
    Simplify(module, kernel);
    RemoveDeadCode(kernel);
    HoistInvariants(kernel);
    Simplify(module, kernel);
  };
  // Each pass tells what a loop doesn't change by its being outside, and needs equal addresses to
  // be one register. A loop with a check can't be vectorised, and threads take whole vectors.
  tidy();
  HoistChecks(kernel);
  tidy();
  Vectorise(kernel, module.vector_bytes);
  tidy();
  ShareThreads(kernel, module.vector_bytes);
  Simplify(module, kernel);
  RemoveDeadCode(kernel);
}

}  // namespace einloom::value::ir
