// Steps on the plain loops, which take every element type. `axes` are simplified, and none is
// empty.
#ifndef ENGINE_STEPS_PLAIN_STEPS_H_
#define ENGINE_STEPS_PLAIN_STEPS_H_

#include <memory>

#include "engine/core/dtype.h"
#include "engine/core/semiring.h"
#include "engine/exec/axes.h"
#include "engine/exec/step_kernel.h"

namespace einloom {

// C = the sum of A * B. It ignores the call's scaling. Not for kLog.
std::unique_ptr<StepKernel> MakePlainProductStep(Axes axes, DType dtype, const Target& target,
                                                 Semiring semiring = Semiring::kPlusTimes);

struct Conversion {
  DType from = DType::kFloat32;
  DType to = DType::kFloat32;
  bool conjugate = false;
};

// C = alpha * A + beta * C, worked out in A's type and converted to C's. No axis is summed. If A's
// type is a 16-bit float, alpha is 1 and beta is 0.
std::unique_ptr<StepKernel> MakeConvertStep(Axes axes, const Conversion& conversion,
                                            const Target& target);

}  // namespace einloom

#endif  // ENGINE_STEPS_PLAIN_STEPS_H_
