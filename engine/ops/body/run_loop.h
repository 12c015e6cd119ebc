// Carries out a loop of a specialised body, once its variables and their types are settled.
#ifndef ENGINE_OPS_BODY_RUN_LOOP_H_
#define ENGINE_OPS_BODY_RUN_LOOP_H_

#include <optional>
#include <vector>

#include "engine/ops/body/machine.h"

namespace einloom::ops::body {

struct SettledLoop {
  Block block;
  int round = 0;             // The slot that counts from 0.
  std::optional<Num> count;  // One of these two is there.
  std::optional<Num> flow;
  // The variables that it only adds to, and may do so in another order. It has no flow then.
  std::vector<Num> sums;
  bool independent = false;  // No round touches what another writes, but for those.
  bool may_be_long = false;  // Enough so for threads.
};

void RunLoop(Machine& machine, const SettledLoop& loop);

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_RUN_LOOP_H_
