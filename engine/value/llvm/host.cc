#include "engine/value/llvm/host.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/Support/SHA256.h>
#include <llvm/TargetParser/Host.h>

#include <set>

#include "engine/value/llvm/backend.h"

namespace einloom::value::internal {

const Cpu& ThisCpu() {
  static const Cpu cpu = [] {
    std::set<std::string> features;
    for (const auto& feature : llvm::sys::getHostCPUFeatures()) {
      features.insert((feature.second ? "+" : "-") + feature.first().str());
    }
    return Cpu{llvm::sys::getProcessTriple(), llvm::sys::getHostCPUName().str(),
               llvm::join(features, ",")};
  }();
  return cpu;
}

const std::string& HostIdentity() {
  static const std::string identity =
      Sha256(EINLOOM_GENERATOR_HASH " " LLVM_VERSION_STRING " " + ThisCpu().triple + " " +
             ThisCpu().name + " " + ThisCpu().features);
  return identity;
}

std::string Sha256(std::string_view bytes) {
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(bytes)), true);
}

}  // namespace einloom::value::internal
