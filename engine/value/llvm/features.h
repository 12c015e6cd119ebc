// The features of CPUs that generated code gains by, and how running code finds each. Code that is
// compiled ahead of time may use no others, so its test of the CPU is complete, and asks for
// nothing that a virtual machine might hide without harm.
#ifndef ENGINE_VALUE_LLVM_FEATURES_H_
#define ENGINE_VALUE_LLVM_FEATURES_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace llvm {
class MCSubtargetInfo;
class Module;
}  // namespace llvm

namespace einloom::value::internal {

// The words in which a CPU tells its features: cpuid's results, or Linux's auxiliary vector.
enum class FeatureWord : uint8_t { kLeaf1Ecx, kLeaf7Ebx, kLeaf7Ecx, kExtendedEcx, kHwcap, kHwcap2 };

struct Feature {
  std::string_view name;  // LLVM's.
  FeatureWord word;
  int bit;
  uint32_t saved_state = 0;  // The bits of XCR0 that say that the system saves its registers.
};

std::span<const Feature> KnownFeatures(std::string_view triple);

// The names of the known features that `cpu` has.
std::vector<std::string> KnownFeaturesOf(const llvm::MCSubtargetInfo& cpu);

// Lowering reads a module's features to choose instructions. With none noted, it suits any CPU.
void NoteFeatures(llvm::Module& module, std::span<const std::string> features);
bool HasFeature(const llvm::Module& module, std::string_view feature);

}  // namespace einloom::value::internal

#endif  // ENGINE_VALUE_LLVM_FEATURES_H_
