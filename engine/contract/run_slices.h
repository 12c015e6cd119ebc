// Runs a range of the slices of a sliced program.
#ifndef ENGINE_CONTRACT_RUN_SLICES_H_
#define ENGINE_CONTRACT_RUN_SLICES_H_

#include <cstdint>
#include <optional>

#include "engine/exec/executor.h"
#include "engine/contract/sliced_program.h"

namespace einloom {

// As RunProgram, but with the sum of these slices in place of the whole contraction. Returns the
// exponent, which is 0 unless the program keeps one. If a tensor's elements turn out too far apart
// to share one, it returns nothing and leaves the result untouched: the call needs wide numbers.
std::optional<int64_t> RunSlices(const SlicedProgram& program, IndexRange slices,
                                 const CallData& data, MemoryBudget& budget,
                                 const CallContext& context);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_RUN_SLICES_H_
