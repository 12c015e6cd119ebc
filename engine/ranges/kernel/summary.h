// The effect of a loop, from a few passes over its body whatever its count of rounds. Each pass
// starts from a guess at what earlier rounds have left, and the guess grows until a round keeps it.
#ifndef ENGINE_RANGES_KERNEL_SUMMARY_H_
#define ENGINE_RANGES_KERNEL_SUMMARY_H_

#include <functional>
#include <vector>

#include "engine/ranges/kernel/memory.h"

namespace einloom::ranges::kernel {

struct Loop {
  double least = 0;  // Rounds.
  double most = 0;
  // Counts the rounds from 0. It is the newest value, and all after it are made in the loop.
  ValueId round = kNoValue;
  std::vector<int> variables;  // The slots of those that it may set.
  std::function<bool()> run;   // One round. Returns false if that can't come to its end.

  bool HasFixedCount() const { return least == most; }
};

// Leaves the state as it is after the loop. Returns the most rounds that can come to their end, as
// far as that shows from counters, or 0 if none can.
double Summarise(const Loop& loop, State& state);

}  // namespace einloom::ranges::kernel

#endif  // ENGINE_RANGES_KERNEL_SUMMARY_H_
