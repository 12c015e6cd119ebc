// A product on the SIMD kernels: C = alpha * (the sum of A * B) + beta * C, with alpha and beta
// as Epilogue has them.
#ifndef ENGINE_STEPS_PRODUCT_STEP_H_
#define ENGINE_STEPS_PRODUCT_STEP_H_

#include <memory>

#include "engine/exec/step_kernel.h"
#include "engine/steps/blocking.h"

namespace einloom {

inline constexpr int64_t kMirroredTile = 32;

// A and B are those of the axes that `blocking` was chosen for, before any swap.
struct ProductOptions {
  bool conjugate_a = false;
  bool conjugate_b = false;
  bool may_add = false;      // Whether beta may be other than 0.
  int64_t split_stride = 0;  // The elements between the Cs of a split sum.
  // C has one axis of A alone and one of B alone, and is symmetric in those. Where the first index
  // is past the second by kMirroredTile or more, it may then be left unwritten.
  bool symmetric = false;
};

std::unique_ptr<StepKernel> MakeProductStep(const Blocking& blocking, const ProductOptions& options,
                                            const Target& target);

}  // namespace einloom

#endif  // ENGINE_STEPS_PRODUCT_STEP_H_
