#include "engine/kernels/table.h"

#include <algorithm>
#include <array>

namespace einloom {
namespace {

using enum DType;

// NEON and all that come after it have fused multiply-adds.
constexpr std::array kRows = {
    KernelRow{KeyFor(kFloat32), LaneOp::kFloat32, 1, Isa::kNeon, true},
    KernelRow{KeyFor(kFloat64), LaneOp::kFloat64, 1, Isa::kNeon, true},
    KernelRow{KeyFor(kComplex64), LaneOp::kComplex64, 1, Isa::kNeon, true},
    KernelRow{KeyFor(kComplex128), LaneOp::kComplex128, 1, Isa::kNeon, true},
    KernelRow{KeyFor(kFloat32), LaneOp::kFloat32},
    KernelRow{KeyFor(kFloat64), LaneOp::kFloat64},
    KernelRow{KeyFor(kComplex64), LaneOp::kComplex64},
    KernelRow{KeyFor(kComplex128), LaneOp::kComplex128},
    KernelRow{KeyFor(kInt32), LaneOp::kInt32, 1.5},
    KernelRow{KeyFor(kInt64), LaneOp::kInt64, 2, Isa::kAvx512},
    KernelRow{KeyFor(kInt64), LaneOp::kInt64, 1.5},
    KernelRow{
        .key = {kInt8, kInt8, kInt32}, .op = LaneOp::kByteQuads, .needs = &DotProducts::bytes},
    KernelRow{
        .key = {kUint8, kInt8, kInt32}, .op = LaneOp::kByteQuads, .needs = &DotProducts::bytes},
    KernelRow{{kInt16, kInt16, kInt32}, LaneOp::kShortPairs, 1.5},
    KernelRow{.key = {kBFloat16, kBFloat16, kFloat32},
              .op = LaneOp::kBFloat16Pairs,
              .needs = &DotProducts::bfloat16},
    // An addition and a comparison, which some cores do side by side and others in turn.
    KernelRow{{kFloat32, kFloat32, kFloat32, Semiring::kMaxPlus}, LaneOp::kMaxPlus32, 1.5},
    KernelRow{{kFloat64, kFloat64, kFloat64, Semiring::kMaxPlus}, LaneOp::kMaxPlus64, 1.5},
    KernelRow{{kFloat32, kFloat32, kFloat32, Semiring::kMinPlus}, LaneOp::kMinPlus32, 1.5},
    KernelRow{{kFloat64, kFloat64, kFloat64, Semiring::kMinPlus}, LaneOp::kMinPlus64, 1.5},
};

bool Takes(DType packed, DType stored) {
  return packed == stored || (packed == kInt16 && (stored == kInt8 || stored == kUint8));
}

}  // namespace

const KernelRow* FindKernels(const KernelKey& key, Isa isa, DotProducts dots) {
  const auto* row = std::ranges::find_if(kRows, [&](const KernelRow& row) {
    return row.key.sum == key.sum && Takes(row.key.a, key.a) && Takes(row.key.b, key.b) &&
           row.key.semiring == key.semiring && row.least_isa <= isa &&
           (row.needs == nullptr || dots.*row.needs);
  });
  return row != kRows.end() ? row : nullptr;
}

}  // namespace einloom
