#include "engine/value/llvm/features.h"

#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>

#include <array>

namespace einloom::value::internal {
namespace {

using enum FeatureWord;

constexpr uint32_t kAvxState = 0x06;
constexpr uint32_t kAvx512State = 0xe6;

// Each list has every feature that LLVM takes one of its members to imply.
constexpr auto kX86Features = std::to_array<Feature>({
    {"sse3", kLeaf1Ecx, 0},
    {"ssse3", kLeaf1Ecx, 9},
    {"sse4.1", kLeaf1Ecx, 19},
    {"sse4.2", kLeaf1Ecx, 20},
    {"popcnt", kLeaf1Ecx, 23},
    {"avx", kLeaf1Ecx, 28, kAvxState},
    {"f16c", kLeaf1Ecx, 29, kAvxState},
    {"fma", kLeaf1Ecx, 12, kAvxState},
    {"avx2", kLeaf7Ebx, 5, kAvxState},
    {"bmi", kLeaf7Ebx, 3},
    {"bmi2", kLeaf7Ebx, 8},
    {"lzcnt", kExtendedEcx, 5},
    {"avx512f", kLeaf7Ebx, 16, kAvx512State},
    {"avx512dq", kLeaf7Ebx, 17, kAvx512State},
    {"avx512cd", kLeaf7Ebx, 28, kAvx512State},
    {"avx512bw", kLeaf7Ebx, 30, kAvx512State},
    {"avx512vl", kLeaf7Ebx, 31, kAvx512State},
    {"avx512vbmi", kLeaf7Ecx, 1, kAvx512State},
    {"avx512vnni", kLeaf7Ecx, 11, kAvx512State},
});

constexpr auto kAArch64Features = std::to_array<Feature>({
    {"dotprod", kHwcap, 20},
    {"i8mm", kHwcap2, 13},
});

std::string NoteOf(std::string_view feature) { return "einloom.has." + std::string(feature); }

}  // namespace

std::span<const Feature> KnownFeatures(std::string_view triple) {
  if (triple.starts_with("x86_64")) return kX86Features;
  if (triple.starts_with("aarch64")) return kAArch64Features;
  return {};
}

std::vector<std::string> KnownFeaturesOf(const llvm::MCSubtargetInfo& cpu) {
  std::vector<std::string> names;
  for (const Feature& feature : KnownFeatures(cpu.getTargetTriple().str())) {
    if (cpu.checkFeatures("+" + std::string(feature.name))) names.emplace_back(feature.name);
  }
  return names;
}

void NoteFeatures(llvm::Module& module, std::span<const std::string> features) {
  for (const std::string& feature : features) module.getOrInsertNamedMetadata(NoteOf(feature));
}

bool HasFeature(const llvm::Module& module, std::string_view feature) {
  return module.getNamedMetadata(NoteOf(feature)) != nullptr;
}

}  // namespace einloom::value::internal
