// The instruction sets that kernels are built for. One is chosen at run time, so the same program
// runs on any CPU of its architecture.
#ifndef ENGINE_KERNELS_ISA_H_
#define ENGINE_KERNELS_ISA_H_

#include <cstdint>
#include <string_view>
#include <vector>

namespace einloom {

enum class Isa : uint8_t {
  kScalar,    // Plain loops.
  kBaseline,  // 128-bit vectors: SSE4.
  kNeon,      // The same width, with fused multiply-adds and twice the registers.
  kAvx2,
  kAvx512,
};

constexpr int64_t VectorBytes(Isa isa) {
  return isa == Isa::kAvx512 ? 64 : isa == Isa::kAvx2 ? 32 : isa == Isa::kScalar ? 8 : 16;
}
constexpr int VectorRegisters(Isa isa) {
  return isa == Isa::kAvx512 || isa == Isa::kNeon ? 32 : 16;
}

std::string_view IsaName(Isa isa);

// Those that this CPU has, from the narrowest to the widest.
std::vector<Isa> SupportedIsas();

// The widest that this CPU has, up to the one that `cap` names. An empty `cap` is no cap.
Isa ChooseIsa(std::string_view cap);

// Instructions that sum a few products of narrow elements in each lane. They go with AVX-512. On
// the baseline they are emulated, so that tests cover all around them on any CPU.
struct DotProducts {
  bool bytes = false;
  bool bfloat16 = false;  // It takes subnormal numbers for 0.
};

// Those that this CPU has, to go with `isa`.
DotProducts DotProductsOf(Isa isa);

// Makes this thread's streaming stores visible to the others.
void FinishStreaming();

}  // namespace einloom

#endif  // ENGINE_KERNELS_ISA_H_
