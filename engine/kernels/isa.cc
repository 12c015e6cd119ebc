#include "engine/kernels/isa.h"

#include <fmt/format.h>
#include <hwy/cache_control.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace einloom {
namespace {

constexpr std::array<std::string_view, 5> kNames = {"scalar", "baseline", "neon", "avx2", "avx512"};

}  // namespace

std::string_view IsaName(Isa isa) { return kNames[static_cast<size_t>(isa)]; }

std::vector<Isa> SupportedIsas() {
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  std::vector<Isa> isas = {Isa::kScalar};
  // On AArch64 the baseline is NEON's kernels, with small tiles and no compiled products.
  if ((targets & (HWY_SSE4 | HWY_NEON)) != 0) isas.push_back(Isa::kBaseline);
  if ((targets & HWY_NEON) != 0) isas.push_back(Isa::kNeon);
  if ((targets & HWY_AVX2) != 0) isas.push_back(Isa::kAvx2);
  if ((targets & HWY_AVX3) != 0) isas.push_back(Isa::kAvx512);
  return isas;
}

Isa ChooseIsa(std::string_view cap) {
  const auto* named = std::ranges::find(kNames, cap.empty() ? kNames.back() : cap);
  if (named == kNames.end()) {
    throw Error(
        ErrorCode::kInvalidArgument,
        fmt::format("unknown instruction set '{}'; use one of {}", cap, fmt::join(kNames, ", ")));
  }
  // A CPU needn't have every set below its widest: none has both NEON and AVX2.
  const std::vector<Isa> isas = SupportedIsas();
  return *std::prev(std::ranges::upper_bound(isas, static_cast<Isa>(named - kNames.begin())));
}

DotProducts DotProductsOf([[maybe_unused]] Isa isa) {
#if HWY_ARCH_X86
  if (isa == Isa::kAvx512)
    return {__builtin_cpu_supports("avx512vnni") != 0, __builtin_cpu_supports("avx512bf16") != 0};
#endif
  return {};
}

void FinishStreaming() { hwy::FlushStream(); }

}  // namespace einloom
