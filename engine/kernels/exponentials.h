// Passes over runs of float64s, of which sums of exponentials are made. Each run has room for
// `count` rounded up to kExponentialLanes, and what lies past `count` may be changed.
#ifndef ENGINE_KERNELS_EXPONENTIALS_H_
#define ENGINE_KERNELS_EXPONENTIALS_H_

#include <cstdint>

#include "engine/kernels/isa.h"

namespace einloom {

inline constexpr int64_t kExponentialLanes = 8;

struct ExponentialKernels {
  // top = max(top, a + b). It may pass over a NaN.
  void (*raise)(int64_t count, const double* a, const double* b, double* top);
  // sum += exp(a + b - top), where no a + b is over `top`. An infinite `top` keeps it finite.
  void (*add)(int64_t count, const double* a, const double* b, const double* top, double* sum);
  // top += log(sum), for a sum that `add` has made.
  void (*finish)(int64_t count, const double* sum, double* top);
  // sum += weight * exp(a + b - whole), or nothing where `whole` is -Inf.
  void (*share)(int64_t count, const double* a, const double* b, const double* whole,
                const double* weight, double* sum);
};

ExponentialKernels FindExponentialKernels(Isa isa);

}  // namespace einloom

#endif  // ENGINE_KERNELS_EXPONENTIALS_H_
