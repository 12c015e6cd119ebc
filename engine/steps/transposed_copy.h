// A copy with open sizes whose two arrays have their neighbours along different axes. It goes by
// square blocks, which are transposed in registers.
#ifndef ENGINE_STEPS_TRANSPOSED_COPY_H_
#define ENGINE_STEPS_TRANSPOSED_COPY_H_

#include <span>

#include "engine/exec/nest.h"
#include "engine/steps/kernel_sizes.h"
#include "engine/value/value.h"

namespace einloom {

// Each of `arrays` has its LayoutOf. It writes nothing, and returns false, for any other nest.
bool WriteTransposedCopy(const Nest& nest, std::span<const value::Value> arrays,
                         KernelSizes& sizes);

}  // namespace einloom

#endif  // ENGINE_STEPS_TRANSPOSED_COPY_H_
