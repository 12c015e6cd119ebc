// Every function is compiled for the baseline of its architecture and the known features of the
// CPU. The CPU's own name only tunes it, since that name would bring features that nothing tests.
#include "engine/value/llvm/ahead.h"

#include <llvm/IR/Module.h>
#include <llvm/IR/OptBisect.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/AArch64TargetParser.h>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/value/llvm/codegen.h"
#include "engine/value/llvm/features.h"
#include "engine/value/llvm/host.h"

namespace einloom::value {
namespace internal {
namespace {

constexpr const char* kX86Triple = "x86_64-unknown-linux-gnu";
constexpr const char* kAArch64Triple = "aarch64-unknown-linux-gnu";
constexpr const char* kBaselineMark = "einloom-baseline";

const llvm::Target& TargetOf(const std::string& triple) {
  [[maybe_unused]] static const bool ready = [] {
    // First, so that no other thread registers this machine's target at the same time.
    NativeTarget();
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();  // For cpuid.
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    return true;
  }();
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (target == nullptr) throw Error(ErrorCode::kInternal, "value: " + problem);
  return *target;
}

std::unique_ptr<llvm::MCSubtargetInfo> Describe(const std::string& triple, llvm::StringRef cpu,
                                                llvm::StringRef features = "") {
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      TargetOf(triple).createMCSubtargetInfo(triple, cpu, features));
}

std::unique_ptr<llvm::TargetMachine> BaselineMachine(const TargetCpu& cpu) {
  return NewMachine(TargetOf(cpu.triple), cpu.triple, cpu.IsAArch64() ? "generic" : "x86-64", "");
}

std::string TuningOf(const TargetCpu& cpu) {
  // LLVM's tuning for "x86-64" is for the first CPUs of that kind.
  if (cpu.name == "x86-64" || cpu.name == "aarch64") return "generic";
  return cpu.IsAArch64() ? llvm::AArch64::resolveCPUAlias(cpu.name).str() : cpu.name;
}

std::string FeaturesOf(const TargetCpu& cpu, bool baseline) {
  std::string features = cpu.IsAArch64() ? "+neon" : "+sse2";
  // An early Cortex-A53 can get a multiply-add wrong that follows a load. It lacks dot products.
  if (cpu.IsAArch64() && cpu.features.empty()) features += ",+fix-cortex-a53-835769";
  if (baseline) return features;
  for (const std::string& feature : cpu.features) features += ",+" + feature;
  return cpu.Has("avx512f") ? features + ",+evex512" : features;
}

// No exception may pass through LLVM, so a call that was stopped skips the optional passes.
class SkipOnceStopped final : public llvm::OptPassGate {
 public:
  bool shouldRunPass(llvm::StringRef /*pass*/, llvm::StringRef /*unit*/) override { return false; }
  bool isEnabled() const override {
    try {
      CurrentContext().ThrowIfStopped();
      return false;
    } catch (const Error&) {
      return true;
    }
  }
};

// The helpers of libgcc and compiler-rt all start with two underscores.
void CheckImports(const std::string& object) {
  const auto file =
      llvm::cantFail(llvm::object::ObjectFile::createObjectFile(llvm::MemoryBufferRef(object, "")));
  for (const llvm::object::SymbolRef& symbol : file->symbols()) {
    const llvm::StringRef name = llvm::cantFail(symbol.getName());
    if ((llvm::cantFail(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined) != 0 &&
        name.starts_with("__")) {
      throw Error(ErrorCode::kInternal,
                  "value: the code calls " + name.str() + ", which is in neither libc nor libm");
    }
  }
}

TargetCpu ThisMachinesCpu() {
  const Cpu& host = ThisCpu();
  if (KnownFeatures(host.triple).empty())
    Refuse("code can be compiled only for x86-64 and AArch64; name such a CPU");
  return {host.triple.starts_with("x86_64") ? kX86Triple : kAArch64Triple, host.name,
          KnownFeaturesOf(*Describe(host.triple, host.name, host.features)), true};
}

}  // namespace

void PrepareModule(llvm::Module& module, const TargetCpu& cpu) {
  module.setTargetTriple(cpu.triple);
  module.setDataLayout(BaselineMachine(cpu)->createDataLayout());
  module.setPICLevel(llvm::PICLevel::BigPIC);
  NoteFeatures(module, cpu.features);
}

void KeepToBaseline(llvm::Function& function) { function.addFnAttr(kBaselineMark); }

std::string EmitModule(llvm::Module& module, const TargetCpu& cpu, Output output) {
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.addFnAttr("target-features", FeaturesOf(cpu, function.hasFnAttribute(kBaselineMark)));
    function.addFnAttr("tune-cpu", TuningOf(cpu));
    // The caller's thread may have a small stack, whose guard page must not be jumped over.
    function.addFnAttr("probe-stack", "inline-asm");
  }
  static SkipOnceStopped gate;
  module.getContext().setOptPassGate(gate);
  std::string code = OptimiseAndEmit(module, *BaselineMachine(cpu), output);
  CurrentContext().ThrowIfStopped();
  if (output == Output::kObject) CheckImports(code);
  return code;
}

}  // namespace internal

TargetCpu FindCpu(std::string_view name) {
  if (name.empty() || name == "native") return internal::ThisMachinesCpu();
  if (name == "aarch64") return {internal::kAArch64Triple, "aarch64"};
  for (const char* triple : {internal::kX86Triple, internal::kAArch64Triple}) {
    TargetCpu cpu{triple, std::string(name)};
    const llvm::StringRef known =
        cpu.IsAArch64() ? llvm::AArch64::resolveCPUAlias(name) : llvm::StringRef(name);
    // Both architectures have a "generic".
    if (name == "generic" || !internal::Describe(triple, "")->isCPUStringValid(known)) continue;
    const auto described = internal::Describe(triple, known);
    if (!cpu.IsAArch64() && !described->checkFeatures("+64bit")) continue;
    cpu.features = internal::KnownFeaturesOf(*described);
    return cpu;
  }
  Refuse(
      "'{}' names no x86-64 or AArch64 CPU; use one of LLVM's names, such as x86-64, x86-64-v3, "
      "znver4, sapphirerapids, aarch64, cortex-a76, neoverse-v2 or apple-m1",
      name);
}

}  // namespace einloom::value
