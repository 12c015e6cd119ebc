#include "engine/value/llvm/host.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/Support/SHA256.h>
#include <llvm/TargetParser/Host.h>
#include <sys/auxv.h>

#include <set>

#include "engine/value/llvm/backend.h"
#include "engine/value/llvm/features.h"

namespace einloom::value::internal {

const Cpu& ThisCpu() {
  static const Cpu cpu = [] {
    std::set<std::string> features;
    for (const auto& feature : llvm::sys::getHostCPUFeatures()) {
      features.insert((feature.second ? "+" : "-") + feature.first().str());
    }
#ifdef __aarch64__
    // LLVM would infer these from the CPU's name, which a new CPU lacks and a virtual one belies.
    for (const Feature& feature : KnownFeatures("aarch64")) {
      const uint64_t word = getauxval(feature.word == FeatureWord::kHwcap ? AT_HWCAP : AT_HWCAP2);
      features.insert(((word >> feature.bit & 1) != 0 ? "+" : "-") + std::string(feature.name));
    }
    if ((getauxval(AT_HWCAP) & HWCAP_SVE) == 0) features.insert("-sve");
#endif
    return Cpu{llvm::sys::getProcessTriple(), llvm::sys::getHostCPUName().str(),
               llvm::join(features, ",")};
  }();
  return cpu;
}

std::string FeaturesUpTo(int vector_bytes) {
  const Cpu& cpu = ThisCpu();
  if (!cpu.triple.starts_with("x86_64") || vector_bytes >= 64) return cpu.features;
  // The last word on a feature counts, and turning one off takes along all that build on it.
  return cpu.features + (vector_bytes >= 32 ? ",-avx512f" : ",-avx");
}

std::string HostIdentity(int max_vector_bytes) {
  return EINLOOM_GENERATOR_HASH " " LLVM_VERSION_STRING " " + ThisCpu().triple + " " +
         ThisCpu().name + " " + FeaturesUpTo(max_vector_bytes) + "\n";
}

std::string Sha256(std::string_view bytes) {
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(bytes)), true);
}

}  // namespace einloom::value::internal
