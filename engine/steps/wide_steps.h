// Steps that write wide numbers. Their strides count such elements, and their mantissas are of
// `dtype`, which is float64 or complex128. With a beta other than 0 they add to C.
#ifndef ENGINE_STEPS_WIDE_STEPS_H_
#define ENGINE_STEPS_WIDE_STEPS_H_

#include <memory>
#include <optional>

#include "engine/exec/axes.h"
#include "engine/exec/step_kernel.h"

namespace einloom {

struct WideForm {
  DType dtype = DType::kFloat64;
  std::optional<DType> plain_a;  // If A has ordinary numbers, their type. Then there is no B.
  bool has_b = false;
  bool conjugate_a = false;
  bool conjugate_b = false;
};

// C = the sum of A * B, or of A alone.
std::unique_ptr<StepKernel> MakeWideStep(Axes axes, const WideForm& form, const Target& target);

}  // namespace einloom

#endif  // ENGINE_STEPS_WIDE_STEPS_H_
