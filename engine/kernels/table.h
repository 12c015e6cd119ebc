// The table of kernels for products. All that chooses a kernel asks it what there is, so a new
// element type, semiring or instruction set is a new row.
#ifndef ENGINE_KERNELS_TABLE_H_
#define ENGINE_KERNELS_TABLE_H_

#include <cstdint>

#include "engine/core/dtype.h"
#include "engine/core/semiring.h"
#include "engine/kernels/isa.h"
#include "engine/kernels/multiply.h"

namespace einloom {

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
  LaneOp op = LaneOp::kFloat32;
  double cycles = 1;  // Of the operation on one sum, in those of a multiply-add of floats.
  Isa least_isa = Isa::kBaseline;
  // Whether a kernel may be compiled for a shape. To round as the prebuilt one does, it needs a
  // fused multiply-add.
  bool compiles = false;
  bool DotProducts::* needs = nullptr;

  // The terms of the sum that a lane takes at once.
  int terms() const { return static_cast<int>(ElementSize(key.sum) / ElementSize(key.a)); }
  bool offsets_a() const { return op == LaneOp::kByteQuads && key.a == DType::kInt8; }

  // The prebuilt kernel, which reads blocks that may be packed.
  MultiplyKernel Kernel(Isa isa, KernelForm form) const {
    return form == KernelForm::kBroadcast ? BroadcastKernel(isa, op) : LaneKernel(isa, op, form);
  }
};

// The first row for this key that the CPU suffices for. If null, only the plain loops serve. A row
// for int16 serves bytes too.
const KernelRow* FindKernels(const KernelKey& key, Isa isa, DotProducts dots = {});

// The type in which the kernels sum elements of `dtype`. Bool has float32, since a sum of ones in
// that never comes back to 0. The sign of an integer makes no difference to the bits.
constexpr DType SumTypeOf(DType dtype) {
  if (KindOf(dtype) == DTypeKind::kInteger)
    return ElementSize(dtype) == 8 ? DType::kInt64 : DType::kInt32;
  return dtype == DType::kBool ? DType::kFloat32 : WorkingType(dtype);
}

inline bool HasSimdKernels(DType dtype, Isa isa) {
  return FindKernels(KeyFor(SumTypeOf(dtype)), isa) != nullptr;
}

inline bool CompilesProducts(DType dtype, Isa isa) {
  const KernelRow* row = FindKernels(KeyFor(dtype), isa);
  return row != nullptr && row->compiles;
}

}  // namespace einloom

#endif  // ENGINE_KERNELS_TABLE_H_
