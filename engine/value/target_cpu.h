// A CPU to compile for ahead of time, which need not be this machine's. It runs 64-bit Linux.
#ifndef ENGINE_VALUE_TARGET_CPU_H_
#define ENGINE_VALUE_TARGET_CPU_H_

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace einloom::value {

struct TargetCpu {
  std::string triple;
  std::string name;
  // All that its code may use beyond the baseline of its architecture, by LLVM's names.
  std::vector<std::string> features;
  bool is_this_machine = false;

  bool IsAArch64() const { return triple.starts_with("aarch64"); }
  bool Has(std::string_view feature) const {
    return std::ranges::find(features, feature) != features.end();
  }
};

// `name` is one that LLVM has for an x86-64 or AArch64 CPU. "x86-64" and "aarch64" stand for any
// CPU of their kind, and "" and "native" for this machine's. Thread-safe. Throws Error
// (kInvalidArgument) for any other name.
TargetCpu FindCpu(std::string_view name);

}  // namespace einloom::value

#endif  // ENGINE_VALUE_TARGET_CPU_H_
