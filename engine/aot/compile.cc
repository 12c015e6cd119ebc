#include "engine/aot/compile.h"

#include <llvm/IR/Module.h>

#include <algorithm>

#include "base/refuse.h"
#include "engine/aot/c_header.h"
#include "engine/aot/cpu.h"
#include "engine/aot/find_variants.h"
#include "engine/aot/link.h"
#include "engine/aot/public_code.h"
#include "engine/aot/runtime_code.h"
#include "engine/core/float_mode.h"
#include "engine/core/lasting_memory.h"
#include "engine/value/llvm/ahead.h"

namespace einloom::aot {
namespace {

// The caller's count comes with each run. Any above 1 keeps the kernels' parallel loops.
constexpr int kPlannedThreads = 8;
// Code reaches its constants by offsets of 32 bits, as does the program that it joins.
constexpr int64_t kMostWeightsInside = int64_t{3} << 29;
// LLVM holds the weights, and the object grows by doubling before it is copied or linked.
constexpr int64_t kCopiesOfWeights = 4;

std::vector<DType> OutputTypes(const Interface& interface, const Variants& variants) {
  std::vector<DType> dtypes;
  for (const auto& result : variants[0]->lowered.results) dtypes.push_back(result.type.dtype);
  for (const auto& variant : variants) {
    for (size_t i = 0; i < dtypes.size(); ++i) {
      if (variant->lowered.results[i].type.dtype != dtypes[i])
        Refuse("the element type of the output '{}' depends on sizes", interface.outputs[i].given);
    }
  }
  return dtypes;
}

Facts FactsOf(const Interface& interface, const Variants& variants) {
  // C has no empty arrays, so there is room for one size even if all outputs are scalars.
  Facts facts{.arrays = std::ssize(interface.inputs) + std::ssize(interface.outputs),
              .outputs = std::ssize(interface.outputs),
              .max_rank = 1};
  for (const auto& variant : variants) {
    for (const auto& result : variant->lowered.results)
      facts.max_rank = std::max<int64_t>(facts.max_rank, std::ssize(result.type.shape));
  }
  return facts;
}

graph::Bytes BytesOf(std::string text, MemoryBudget& budget) {
  struct Owner {
    Reservation reservation;
    std::string text;
  };
  const auto owner = std::make_shared<Owner>(
      Owner{budget.Reserve(std::ssize(text), "the compiled code"), std::move(text)});
  return {owner->text, owner};
}

// Compiled code can't slice its work to fit, as the engine does.
void CheckMemory(const Interface& interface, const Variant& variant, int64_t limit) {
  if (limit == 0 || limit == kNoMemoryLimit) return;
  if (!interface.sizes.empty()) {
    Refuse("a memory limit can't hold for every value of the size '{}'; fix it, or drop the limit",
           interface.sizes[0].given);
  }
  const Program& program = variant.lowered.program;
  auto bytes = static_cast<double>(program.workspace_bytes);
  for (const Program::Buffer& buffer : program.buffers) {
    if (buffer.kind == Program::Buffer::Kind::kWorkspace) continue;
    bytes += static_cast<double>(buffer.kind == Program::Buffer::Kind::kConstant
                                     ? ReachOf(buffer.constant).end - ReachOf(buffer.constant).begin
                                     : buffer.bytes.example());
  }
  if (bytes <= static_cast<double>(limit)) return;
  Refuse(
      "compiled code isn't sliced, so its arrays and its workspace need {} ({:.0f} bytes), but "
      "the memory limit is {}",
      FormatBytes(bytes), bytes, FormatBytes(static_cast<double>(limit)));
}

CompiledCode CompileWithin(const graph::Graph& graph, const CompileSettings& settings,
                           const model::Services& services, int64_t memory_limit) {
  const value::TargetCpu cpu = value::FindCpu(settings.cpu);
  const Interface interface = InterfaceOf(graph, settings);
  Target target = TargetFor(cpu, services.target);
  target.threads = kPlannedThreads;
  VariantMaker maker(graph, interface, services, target);
  Variants variants = FindVariants(maker, interface);
  CheckMemory(interface, *variants[0], memory_limit);
  const std::vector<DType> output_types = OutputTypes(interface, variants);

  MemoryBudget& budget = *services.budget;
  llvm::LLVMContext context;
  llvm::Module module(interface.prefix, context);
  value::internal::PrepareModule(module, cpu);
  DefineHooks(module);
  context.setDiscardValueNames(true);
  SharedCode shared{module, FactsOf(interface, variants), {module, budget}};
  std::vector<VariantCode> codes;
  codes.reserve(variants.size());
  for (const auto& variant : variants) codes.push_back(WriteVariant(*variant, shared));
  CompiledCode made{interface.prefix, cpu.name,
                    CHeaderOf(interface, *variants[0], shared.facts.max_rank, cpu.name)};

  const int64_t bytes_inside = settings.separate_weights ? 0 : shared.weights.bytes();
  if (bytes_inside > kMostWeightsInside)
    Refuse("{} bytes of weights don't fit into an object; use --separate-weights", bytes_inside);
  Weights::Block weights = shared.weights.Finish(&budget);
  variants.clear();
  std::string code;
  {
    const Reservation copies = budget.Reserve(kCopiesOfWeights * bytes_inside, "the object file");
    WritePublicFunctions({interface, cpu, output_types, codes, weights}, shared);
    if (settings.separate_weights) made.weights = weights.bytes;
    weights = {};
    code = value::internal::EmitModule(module, cpu);
    if (settings.format == CodeFormat::kSharedLibrary) code = LinkSharedLibrary(code, "");
  }
  made.code = BytesOf(std::move(code), budget);
  return made;
}

}  // namespace

CompiledCode Compile(graph::Graph graph, const CompileSettings& settings,
                     const model::Services& services, int64_t memory_limit) {
  const FloatModeScope standard_mode;  // For the constants that are folded.
  CompiledCode made = CompileWithin(graph, settings, services, memory_limit);
  graph = {};
  ReturnUnusedMemory();
  return made;
}

}  // namespace einloom::aot
