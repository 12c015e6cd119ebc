// Sums in the semiring kLog, and the gradients of products in all but the usual one. Their arrays
// are all of `dtype`, which is float32 or float64. An axis has a stride for each TermArray, and a
// call has those that the step uses, in that order.
#ifndef ENGINE_STEPS_SEMIRING_STEPS_H_
#define ENGINE_STEPS_SEMIRING_STEPS_H_

#include <memory>

#include "engine/core/semiring.h"
#include "engine/exec/step_kernel.h"
#include "engine/steps/term_blocks.h"

namespace einloom {

enum TermArray : uint8_t { kTermA, kTermB, kTermWeight, kTermWhole, kTermOut };

// Out = log of the sum of exp(A + B), over the axes along which Out has no stride.
std::unique_ptr<StepKernel> MakeLogSumStep(const TermAxes& axes, DType dtype, const Target& target);

// Whole is the product of A and B, and Weight is its gradient. Out is dense, and gets that of A.
// Of equal terms, max-plus and min-plus take the first in the order of `axes`.
std::unique_ptr<StepKernel> MakeShareStep(const TermAxes& axes, Semiring semiring, DType dtype,
                                          const Target& target);

}  // namespace einloom

#endif  // ENGINE_STEPS_SEMIRING_STEPS_H_
