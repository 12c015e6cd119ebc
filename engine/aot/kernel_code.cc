#include "engine/aot/kernel_code.h"

#include <fmt/format.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>

#include "base/call_scope.h"
#include "engine/aot/runtime_code.h"
#include "engine/core/polynomial.h"
#include "engine/value/ir/ir.h"
#include "engine/value/llvm/backend.h"
#include "engine/value/llvm/lower.h"

namespace einloom::aot {
namespace {

namespace internal = value::internal;

constexpr int64_t kBytesOfInstruction = 512;  // A guess, for its IR and its machine code.

value::ir::Module WithoutPolls(value::ir::Module module) {
  for (value::ir::Function& function : module.functions) {
    function.poll_work = 0;
    for (value::ir::Instruction& instruction : function.instructions) instruction.poll_work = 0;
  }
  return module;
}

bool Calls(const llvm::Instruction& instruction, llvm::StringRef hook) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  return call != nullptr && call->getCalledOperand()->getName() == hook;
}

// A function allocates its arrays on entry, and their sizes are numbers.
int64_t ScratchOf(const llvm::Function& function) {
  int64_t bytes = 0;
  for (const llvm::Instruction& instruction : llvm::instructions(function)) {
    if (!Calls(instruction, internal::kAllocateHook)) continue;
    const auto* own = llvm::cast<llvm::ConstantInt>(instruction.getOperand(1));
    bytes = CheckedSum(bytes, ScratchFor(own->getSExtValue()));
  }
  return bytes;
}

llvm::Function* DefineChunk(llvm::Function* entry, int64_t count, int64_t units) {
  llvm::IRBuilder<> builder(entry->getContext());
  llvm::Type* pointer = builder.getPtrTy();
  llvm::Type* number = builder.getInt64Ty();
  auto* chunk = llvm::Function::Create(
      llvm::FunctionType::get(builder.getInt32Ty(), {pointer, pointer, number, number}, false),
      llvm::Function::InternalLinkage, "einloom.tiles", entry->getParent());
  chunk->setDoesNotThrow();
  builder.SetInsertPoint(llvm::BasicBlock::Create(entry->getContext(), "", chunk));
  llvm::Value* addresses = builder.CreateAlloca(llvm::ArrayType::get(pointer, count));
  llvm::Value* range = builder.CreateAlloca(llvm::ArrayType::get(number, 2));
  for (unsigned i = 0; i < 2; ++i)
    builder.CreateStore(chunk->getArg(2 + i), builder.CreateConstGEP1_64(number, range, i));
  for (int64_t i = 0; i < count; ++i) {
    llvm::Value* given = builder.CreateConstGEP1_64(pointer, chunk->getArg(1), i);
    builder.CreateStore(i == units ? range : builder.CreateLoad(pointer, given),
                        builder.CreateConstGEP1_64(pointer, addresses, i));
  }
  builder.CreateRet(builder.CreateCall(entry, {chunk->getArg(0), addresses}));
  return chunk;
}

}  // namespace

const KernelCode& KernelTable::CodeOf(const value::Program& program, int64_t units) {
  CurrentContext().ThrowIfStopped();
  const value::ir::Module& source = program.module();
  const auto [entry, is_new] =
      kernels_.try_emplace({internal::Sha256(Print(source, false)), units});
  KernelCode& code = entry->second;
  if (!is_new) return code;

  const auto last_before = module_.getFunctionList().back().getIterator();
  code.function = Lower(WithoutPolls(source), internal::Setting::kHosted,
                        fmt::format("einloom.kernel{}", kernels_.size()), module_);
  code.function->setLinkage(llvm::Function::InternalLinkage);

  // The kernel's own function comes first. Any other is on the stack once, unless it recurs.
  const auto own = std::next(last_before);
  int64_t inner_bytes = 0;
  int64_t instructions = 0;
  bool shares = false;
  for (const llvm::Function& function : llvm::make_range(own, module_.end())) {
    if (&function != &*own) inner_bytes = CheckedSum(inner_bytes, ScratchOf(function));
    instructions += function.getInstructionCount();
    shares |= llvm::any_of(llvm::instructions(function), [](const llvm::Instruction& instruction) {
      return Calls(instruction, internal::kParallelHook);
    });
  }
  // A call that is too deep allocates before it fails.
  if (source.recursive) inner_bytes = CheckedProduct(inner_bytes, internal::kMaxCallDepth + 1);
  code.scratch_bytes = CheckedSum(ScratchOf(*own), inner_bytes);
  code.scratch_bytes_of_thread = units >= 0 ? code.scratch_bytes : shares ? inner_bytes : 0;
  code.reservation = budget_.Reserve(instructions * kBytesOfInstruction, "the kernels to compile");

  if (units >= 0)
    code.function = DefineChunk(code.function, std::ssize(source.functions[0].parameters), units);
  code.function->addFnAttr(llvm::Attribute::NoInline);
  return code;
}

}  // namespace einloom::aot
