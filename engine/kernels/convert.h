// Kernels that run a CopyProgram and convert on the way, between a type in memory and that of the
// lanes.
#ifndef ENGINE_KERNELS_CONVERT_H_
#define ENGINE_KERNELS_CONVERT_H_

#include "engine/core/dtype.h"
#include "engine/kernels/copy.h"

namespace einloom {

// Whether there is a kernel that reads `stored` into such lanes, which it does exactly.
constexpr bool Widens(DType stored, DType lanes) {
  const bool is_integer = KindOf(stored) == DTypeKind::kInteger;
  if (lanes == DType::kFloat32)
    return stored == DType::kBool || (!is_integer && ElementSize(stored) == 2);
  if (lanes == DType::kInt32)
    return stored == DType::kBool || (is_integer && ElementSize(stored) < 4);
  if (lanes == DType::kInt64) return is_integer && ElementSize(stored) == 4;
  return lanes == DType::kFloat64 && stored == DType::kFloat32;
}

// Whether there is one that writes `stored` from such lanes, which it does as ConvertElement does.
constexpr bool Narrows(DType lanes, DType stored) {
  return ElementSize(lanes) == 4 && Widens(stored, lanes) &&
         (stored != DType::kBool || lanes == DType::kFloat32);
}

// Each lane gets `terms` elements, side by side. `isa` is one that the CPU has, and not kScalar.
CopyKernel FindWideningKernel(Isa isa, DType stored, DType lanes, int terms);
CopyKernel FindNarrowingKernel(Isa isa, DType stored);

}  // namespace einloom

#endif  // ENGINE_KERNELS_CONVERT_H_
