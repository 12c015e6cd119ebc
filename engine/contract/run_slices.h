// Runs a range of the slices of a sliced program.
#ifndef ENGINE_CONTRACT_RUN_SLICES_H_
#define ENGINE_CONTRACT_RUN_SLICES_H_

#include <cstdint>
#include <optional>

#include "engine/contract/sliced_program.h"
#include "engine/exec/executor.h"

namespace einloom {

// As RunProgram, but with the sum of these slices in place of the whole contraction. Returns the
// exponent, which is 0 unless the program keeps one. If a tensor's elements turn out too far apart
// to share one, it returns nothing and leaves the result untouched: the call needs wide numbers.
std::optional<int64_t> RunSlices(const SlicedProgram& program, IndexRange slices,
                                 const CallData& data, MemoryBudget& budget);

// All the slices of a program that keeps no exponent, as one step. It takes the operands, a buffer
// of the program's bytes, and the result.
std::shared_ptr<TunedKernel> MakeSlicesKernel(SlicedProgram program);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_RUN_SLICES_H_
