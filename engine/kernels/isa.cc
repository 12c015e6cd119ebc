#include "engine/kernels/isa.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <hwy/cache_control.h>
#include <hwy/detect_targets.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>

#include "base/error.h"

#if HWY_ARCH_X86
#include <cpuid.h>
#endif

namespace einloom {
namespace {

constexpr std::array<std::string_view, 5> kNames = {"scalar", "baseline", "neon", "avx2", "avx512"};

// Highway's own test is in its shared library, which can need a later libgcc than the wheel may.
// GCC 12's __builtin_cpu_supports finds no feature in a CPU that is neither Intel's nor AMD's.
int64_t TargetsOfThisCpu() {
#if HWY_ARCH_X86
  const auto has = [](uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; };
  uint32_t unused = 0;
  uint32_t basic = 0;
  uint32_t extended = 0;
  __get_cpuid(1, &unused, &unused, &basic, &unused);
  __get_cpuid_count(7, 0, &unused, &extended, &unused, &unused);
  // The registers that the system saves for a thread.
  uint32_t saved = 0;
  if (has(basic, bit_OSXSAVE)) asm("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
  constexpr uint32_t kYmm = 0x06;
  constexpr uint32_t kZmm = 0xe6;

  if (!has(basic, bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_AES | bit_PCLMUL)) return 0;
  if (!has(saved, kYmm) || !has(basic, bit_AVX | bit_FMA | bit_F16C) ||
      !has(extended, bit_AVX2 | bit_BMI | bit_BMI2))
    return HWY_SSE4;
  if (!has(saved, kZmm) ||
      !has(extended, bit_AVX512F | bit_AVX512CD | bit_AVX512VL | bit_AVX512DQ | bit_AVX512BW))
    return HWY_SSE4 | HWY_AVX2;
  return HWY_SSE4 | HWY_AVX2 | HWY_AVX3;
#elif HWY_ARCH_ARM_A64
  return (getauxval(AT_HWCAP) & HWCAP_AES) != 0 ? HWY_NEON : 0;
#else
  return 0;
#endif
}

}  // namespace

std::string_view IsaName(Isa isa) { return kNames[static_cast<size_t>(isa)]; }

std::vector<Isa> SupportedIsas() {
  // Once, since a virtual machine takes microseconds to answer cpuid.
  static const int64_t targets = TargetsOfThisCpu() & HWY_TARGETS;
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
