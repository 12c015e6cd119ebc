#include "engine/value/llvm/codegen.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/OptBisect.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <map>

#include "base/refuse.h"
#include "engine/value/llvm/features.h"
#include "engine/value/llvm/host.h"
#include "engine/value/llvm/lower.h"

namespace einloom::value::internal {
namespace {

std::unique_ptr<llvm::TargetMachine> MachineFor(const std::string& cpu,
                                                const std::string& features) {
  const Cpu& host = ThisCpu();
  if (!cpu.empty()) {
    // LLVM ends the process when it is given a CPU that it doesn't know, or one of 32 bits.
    const auto describe = [&](const std::string& name) {
      return std::unique_ptr<llvm::MCSubtargetInfo>(
          NativeTarget().createMCSubtargetInfo(host.triple, name, ""));
    };
    if (!describe("")->isCPUStringValid(cpu) ||
        (host.triple.starts_with("x86_64") && !describe(cpu)->checkFeatures("+64bit"))) {
      Refuse("LLVM knows no CPU '{}' for {}", cpu, host.triple);
    }
  }
  return NewMachine(NativeTarget(), host.triple, cpu.empty() ? host.name : cpu, features);
}

void Optimise(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PipelineTuningOptions tuning;
  tuning.SLPVectorization = true;
  llvm::PassInstrumentationCallbacks callbacks;
  callbacks.registerShouldRunOptionalPassCallback([&](llvm::StringRef pass, const llvm::Any&) {
    llvm::OptPassGate& gate = module.getContext().getOptPassGate();
    return !gate.isEnabled() || gate.shouldRunPass(pass, "");
  });
  llvm::PassBuilder builder(&machine, tuning, std::nullopt, &callbacks);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2).run(module, modules);
}

std::string Generate(const ir::Module& source, Setting setting, const std::string& symbol,
                     llvm::TargetMachine& machine, Output output) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(output != Output::kLlvmIr);
  llvm::Module module("einloom", context);
  module.setTargetTriple(machine.getTargetTriple().str());
  module.setDataLayout(machine.createDataLayout());
  NoteFeatures(module, KnownFeaturesOf(*machine.getMCSubtargetInfo()));
  Lower(source, setting, symbol, module);
  return OptimiseAndEmit(module, machine, output);
}

}  // namespace

const llvm::Target& NativeTarget() {
  static const llvm::Target* const target = [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    std::string problem;
    const llvm::Target* found = llvm::TargetRegistry::lookupTarget(ThisCpu().triple, problem);
    if (found == nullptr)
      throw Error(ErrorCode::kUnavailable, "LLVM can't compile for this machine: " + problem);
    return found;
  }();
  return *target;
}

std::unique_ptr<llvm::TargetMachine> NewMachine(const llvm::Target& target,
                                                const std::string& triple, const std::string& cpu,
                                                const std::string& features) {
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(
      target.createTargetMachine(triple, cpu, features, options, llvm::Reloc::PIC_));
}

std::string OptimiseAndEmit(llvm::Module& module, llvm::TargetMachine& machine, Output output) {
  llvm::SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  if (llvm::verifyModule(module, &stream)) {
    throw Error(ErrorCode::kInternal,
                "value: the generated code is malformed: " + std::string(text));
  }
  Optimise(module, machine);
  if (output == Output::kLlvmIr) {
    module.print(stream, nullptr);
  } else {
    llvm::legacy::PassManager passes;
    machine.addPassesToEmitFile(passes, stream, nullptr,
                                output == Output::kObject ? llvm::CodeGenFileType::ObjectFile
                                                          : llvm::CodeGenFileType::AssemblyFile);
    passes.run(module);
  }
  return std::string(text);
}

std::string CompileForHost(const ir::Module& module, int max_vector_bytes) {
  // Each keeps its tables for the CPU from one kernel to the next, but serves one thread only.
  thread_local std::map<int, std::unique_ptr<llvm::TargetMachine>> machines;
  std::unique_ptr<llvm::TargetMachine>& machine = machines[max_vector_bytes];
  if (!machine) machine = MachineFor("", FeaturesUpTo(max_vector_bytes));
  return Generate(module, Setting::kHosted, kEntrySymbol, *machine, Output::kObject);
}

std::string CompileStandalone(const ir::Module& module, const std::string& symbol,
                              const std::string& cpu, Output output) {
  return Generate(module, Setting::kStandalone, symbol,
                  *MachineFor(cpu, cpu.empty() ? ThisCpu().features : ""), output);
}

}  // namespace einloom::value::internal
