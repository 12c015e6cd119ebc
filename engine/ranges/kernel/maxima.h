// What a softmax needs and intervals lose: that a loop finds the greatest of some cells, and that a
// later loop over the same cells meets that one.
#ifndef ENGINE_RANGES_KERNEL_MAXIMA_H_
#define ENGINE_RANGES_KERNEL_MAXIMA_H_

#include <span>

#include "engine/ranges/kernel/summary.h"

namespace einloom::ranges::kernel {

// A variable of a loop: before it, and at the start and the end of a round.
struct Course {
  Use initial;
  ValueId head = kNoValue;
  Use last;
};

// If the variable finds a maximum, says so in `exit`, which is its value after the loop. `all` are
// the loop's variables, and its writes are those from `first_write` on.
void NoteMaximum(const Loop& loop, const Course& variable, std::span<const Course> all,
                 WriteId first_write, const Values& values, ValueFacts& exit);

// A number that `last` reaches in some round: that in which a cell minus the maximum is 0.
double PeakOf(const Loop& loop, ValueId last, State& state);

}  // namespace einloom::ranges::kernel

#endif  // ENGINE_RANGES_KERNEL_MAXIMA_H_
