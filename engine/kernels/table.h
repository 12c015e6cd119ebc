// The table of kernels for products. All that chooses a kernel asks it what there is, so a new
// element type, semiring or instruction set is a new row.
#ifndef ENGINE_KERNELS_TABLE_H_
#define ENGINE_KERNELS_TABLE_H_

#include <cstdint>

#include "engine/core/dtype.h"
#include "engine/kernels/isa.h"
#include "engine/kernels/multiply.h"

namespace einloom {

enum class Semiring : uint8_t { kPlusTimes };

struct KernelKey {
  DType a;
  DType b;
  DType sum;
  Semiring semiring = Semiring::kPlusTimes;

  bool operator==(const KernelKey&) const = default;
};

constexpr KernelKey KeyFor(DType dtype) { return {dtype, dtype, dtype}; }

struct KernelRow {
  KernelKey key;
  Isa least_isa = Isa::kScalar;
  // Finds the prebuilt kernel, which reads blocks that may be packed.
  MultiplyKernel (*packed)(Isa isa, DType dtype, KernelForm form) = nullptr;
  // Whether a kernel may be compiled for a shape. To round as the prebuilt one does, it needs a
  // fused multiply-add.
  bool compiles = false;
};

// The first row with this key that `isa` suffices for. If null, only the plain loops serve.
const KernelRow* FindKernels(const KernelKey& key, Isa isa);

inline bool HasSimdKernels(DType dtype, Isa isa) {
  return FindKernels(KeyFor(dtype), isa) != nullptr;
}

inline bool CompilesProducts(DType dtype, Isa isa) {
  const KernelRow* row = FindKernels(KeyFor(dtype), isa);
  return row != nullptr && row->compiles;
}

}  // namespace einloom

#endif  // ENGINE_KERNELS_TABLE_H_
