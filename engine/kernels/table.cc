#include "engine/kernels/table.h"

#include <algorithm>
#include <array>

namespace einloom {
namespace {

MultiplyKernel Highway(Isa isa, DType dtype, KernelForm form) {
  return form == KernelForm::kBroadcast ? BroadcastKernel(isa, dtype)
                                        : LaneKernel(isa, dtype, form);
}

constexpr std::array kRows = {
    KernelRow{KeyFor(DType::kFloat32), Isa::kAvx2, Highway, true},
    KernelRow{KeyFor(DType::kFloat64), Isa::kAvx2, Highway, true},
    KernelRow{KeyFor(DType::kComplex64), Isa::kAvx2, Highway, true},
    KernelRow{KeyFor(DType::kComplex128), Isa::kAvx2, Highway, true},
    KernelRow{KeyFor(DType::kFloat32), Isa::kBaseline, Highway},
    KernelRow{KeyFor(DType::kFloat64), Isa::kBaseline, Highway},
    KernelRow{KeyFor(DType::kComplex64), Isa::kBaseline, Highway},
    KernelRow{KeyFor(DType::kComplex128), Isa::kBaseline, Highway},
};

}  // namespace

const KernelRow* FindKernels(const KernelKey& key, Isa isa) {
  const auto* row = std::ranges::find_if(
      kRows, [&](const KernelRow& row) { return row.key == key && row.least_isa <= isa; });
  return row != kRows.end() ? row : nullptr;
}

}  // namespace einloom
