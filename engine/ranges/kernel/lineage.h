// Finds the accumulators of a loop. Widening would take `total += x` to infinity, but a value that
// comes from its own past only by additions is a sum, and the count of rounds bounds it.
#ifndef ENGINE_RANGES_KERNEL_LINEAGE_H_
#define ENGINE_RANGES_KERNEL_LINEAGE_H_

#include <span>
#include <vector>

#include "engine/ranges/kernel/values.h"

namespace einloom::ranges::kernel {

// Each result of a round is a value from an earlier round, or one of `starts`, plus the addends.
struct Lineage {
  std::vector<Use> starts;
  Addends addends;
  std::vector<bool> inherits;  // For each result, whether it may be of the first kind.
};

// `heads` are the values from earlier rounds. They and `results` have the type `dtype`.
Lineage Trace(const Values& values, std::span<const ValueId> heads, std::span<const Use> results,
              DType dtype, Work& work);

Interval Accumulate(const Interval& start, const Addends& addends, DType dtype);

}  // namespace einloom::ranges::kernel

#endif  // ENGINE_RANGES_KERNEL_LINEAGE_H_
