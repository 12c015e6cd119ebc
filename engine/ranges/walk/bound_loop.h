// Bounds for ONNX's Loop, around whatever bounds its body. It is unrolled while that is cheap, and
// then its variables are widened until a round adds nothing to them.
#ifndef ENGINE_RANGES_WALK_BOUND_LOOP_H_
#define ENGINE_RANGES_WALK_BOUND_LOOP_H_

#include <functional>

#include "engine/ranges/walk/ledger.h"

namespace einloom::ranges {

struct LoopBody {
  // From the body's inputs to its outputs. `certain` says that this round is sure to run.
  std::function<Values(const Values& inputs, bool certain)> run;
  // The share of the work allowed for unrolling that the whole walk has used so far.
  std::function<double()> spent;
};

// One for each variable, and then for each scan output.
Values BoundLoop(const model::Op& op, const Values& inputs, const LoopBody& body,
                 const ValueMaker& maker, Ledger& ledger);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_WALK_BOUND_LOOP_H_
