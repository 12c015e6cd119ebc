// Moves the magnitude of a dense tensor of floats into a separate exponent, so that a long product
// neither overflows nor vanishes. It multiplies only by powers of two, which rounds nothing.
#ifndef ENGINE_EXEC_RESCALE_H_
#define ENGINE_EXEC_RESCALE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "engine/core/dtype.h"
#include "engine/exec/step_kernel.h"

namespace einloom {

// Multiplies by 2^shift. The type is float32, float64 or complex.
void Rescale(DType dtype, std::span<std::byte> tensor, int64_t shift, WorkMeter& meter);

struct Magnitude {
  std::optional<int64_t> exponent;  // Nothing if all finite numbers are 0.
  // Whether an element other than 0 is below the largest by over half of the type's range. Unless
  // that is so of one of them, no product of two normalised tensors has a term that underflows.
  bool is_spread = false;
};

// Brings the largest finite number, or real or imaginary part, to between 0.5 and 1 in size.
// Returns what it took out.
Magnitude Normalize(DType dtype, std::span<std::byte> tensor, WorkMeter& meter);

// The same for wide numbers, which it replaces by ordinary ones of `dtype`, and shortens `tensor`
// to those. The type is float64 or complex128.
std::optional<int64_t> ShareExponent(DType dtype, std::span<std::byte>& tensor, WorkMeter& meter);

bool IsAllFinite(DType dtype, std::span<std::byte> tensor, WorkMeter& meter);

}  // namespace einloom

#endif  // ENGINE_EXEC_RESCALE_H_
