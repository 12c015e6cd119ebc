// Emits the test of whether the running CPU has what the code was compiled for.
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>

#include <map>

#include "engine/value/llvm/ahead.h"
#include "engine/value/llvm/features.h"

namespace einloom::value::internal {
namespace {

using Builder = llvm::IRBuilder<>;

enum Register : uint8_t { kEax, kEbx, kEcx, kEdx };

llvm::Function* NewTest(llvm::Module& module, const char* name) {
  auto* function = llvm::Function::Create(
      llvm::FunctionType::get(llvm::Type::getInt1Ty(module.getContext()), false),
      llvm::Function::InternalLinkage, name, module);
  function->setDoesNotThrow();
  KeepToBaseline(*function);
  llvm::BasicBlock::Create(module.getContext(), "", function);
  return function;
}

void ReturnUnless(Builder& builder, llvm::Value* condition, llvm::Value* result) {
  llvm::Function* function = builder.GetInsertBlock()->getParent();
  auto* leave = llvm::BasicBlock::Create(builder.getContext(), "", function);
  auto* next = llvm::BasicBlock::Create(builder.getContext(), "", function);
  builder.CreateCondBr(condition, next, leave);
  Builder(leave).CreateRet(result);
  builder.SetInsertPoint(next);
}

void RequireBits(Builder& builder, llvm::Value* word, uint64_t bits) {
  llvm::Value* wanted = llvm::ConstantInt::get(word->getType(), bits);
  ReturnUnless(builder, builder.CreateICmpEQ(builder.CreateAnd(word, wanted), wanted),
               builder.getFalse());
}

// Runs an x86 instruction that reads eax and ecx, with 0 in ecx.
llvm::Value* Ask(Builder& builder, const char* instruction, uint32_t eax, Register result) {
  llvm::Type* word = builder.getInt32Ty();
  auto* type =
      llvm::FunctionType::get(llvm::StructType::get(word, word, word, word), {word, word}, false);
  llvm::Value* registers = builder.CreateCall(
      llvm::InlineAsm::get(type, instruction, "={ax},={bx},={cx},={dx},0,2", true),
      {builder.getInt32(eax), builder.getInt32(0)});
  return builder.CreateExtractValue(registers, result);
}

// A leaf past the CPU's last gives the bits of another.
llvm::Value* Cpuid(Builder& builder, uint32_t leaf, Register result) {
  llvm::Value* last = Ask(builder, "cpuid", leaf & 0x80000000, kEax);
  ReturnUnless(builder, builder.CreateICmpUGE(last, builder.getInt32(leaf)), builder.getFalse());
  return Ask(builder, "cpuid", leaf, result);
}

llvm::Value* Read(Builder& builder, FeatureWord word) {
  if (word == FeatureWord::kLeaf1Ecx) return Cpuid(builder, 1, kEcx);
  if (word == FeatureWord::kLeaf7Ebx) return Cpuid(builder, 7, kEbx);
  if (word == FeatureWord::kLeaf7Ecx) return Cpuid(builder, 7, kEcx);
  if (word == FeatureWord::kExtendedEcx) return Cpuid(builder, 0x80000001, kEcx);
  constexpr int64_t kAtHwcap = 16;
  constexpr int64_t kAtHwcap2 = 26;
  return builder.CreateCall(builder.GetInsertBlock()->getModule()->getOrInsertFunction(
                                "getauxval", builder.getInt64Ty(), builder.getInt64Ty()),
                            {builder.getInt64(word == FeatureWord::kHwcap ? kAtHwcap : kAtHwcap2)});
}

llvm::Function* DefineQuestions(llvm::Module& module, const TargetCpu& cpu) {
  std::map<FeatureWord, uint64_t> wanted;
  uint32_t saved_state = 0;
  for (const Feature& feature : KnownFeatures(cpu.triple)) {
    if (!cpu.Has(feature.name)) continue;
    wanted[feature.word] |= uint64_t{1} << feature.bit;
    saved_state |= feature.saved_state;
  }
  constexpr uint64_t kOsxsave = uint64_t{1} << 27;  // Without which xgetbv faults.
  if (saved_state != 0) wanted[FeatureWord::kLeaf1Ecx] |= kOsxsave;

  llvm::Function* function = NewTest(module, "einloom.ask_cpu");
  function->addFnAttr(llvm::Attribute::NoInline);
  Builder builder(&function->getEntryBlock());
  for (const auto& [word, bits] : wanted) RequireBits(builder, Read(builder, word), bits);
  if (saved_state != 0) RequireBits(builder, Ask(builder, "xgetbv", 0, kEax), saved_state);
  builder.CreateRet(builder.getTrue());
  return function;
}

}  // namespace

// A virtual machine traps cpuid, which then takes many microseconds, so a yes is remembered.
llvm::Function* DefineCpuTest(llvm::Module& module, const TargetCpu& cpu) {
  llvm::Function* function = NewTest(module, "einloom.cpu_suffices");
  Builder builder(&function->getEntryBlock());
  if (!cpu.features.empty()) {
    auto* passed = new llvm::GlobalVariable(module, builder.getInt8Ty(), false,
                                            llvm::GlobalValue::InternalLinkage, builder.getInt8(0),
                                            "einloom.cpu_passed");
    llvm::LoadInst* known = builder.CreateLoad(builder.getInt8Ty(), passed);
    known->setAtomic(llvm::AtomicOrdering::Monotonic);
    ReturnUnless(builder, builder.CreateIsNull(known), builder.getTrue());
    ReturnUnless(builder, builder.CreateCall(DefineQuestions(module, cpu)), builder.getFalse());
    builder.CreateStore(builder.getInt8(1), passed)->setAtomic(llvm::AtomicOrdering::Monotonic);
  }
  builder.CreateRet(builder.getTrue());
  return function;
}

}  // namespace einloom::value::internal
