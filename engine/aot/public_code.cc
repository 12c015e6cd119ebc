#include "engine/aot/public_code.h"

#include <fmt/format.h>
#include <llvm/IR/Module.h>

#include <map>

#include "engine/aot/runtime_code.h"
#include "engine/aot/size_code.h"
#include "engine/core/memory_pool.h"
#include "engine/value/llvm/ahead.h"

namespace einloom::aot {
namespace {

using llvm::BasicBlock;
using llvm::Value;
using Types = std::vector<llvm::Type*>;
using Values = std::vector<Value*>;

// The text of each status from 0 up.
std::vector<std::string> StatusTexts(const value::TargetCpu& cpu, const SharedCode& shared) {
  std::vector<std::string> texts = {
      "no error",
      fmt::format("this CPU lacks a feature of {}, for which the code was compiled", cpu.name),
      "a size is negative, is too large, or breaks the rule of a node",
      "a pointer is null or misaligned",
      "there is no such output, or the count of threads is less than 1",
      "the workspace is too small for these sizes and threads",
      "the weights are not those that were made with this code",
      "malloc has no memory for a local array of an operator's body"};
  texts.resize(static_cast<size_t>(Status::kFailedCheck), "unknown status");
  texts.insert(texts.end(), shared.failures.begin(), shared.failures.end());
  return texts;
}

class PublicWriter {
 public:
  PublicWriter(const PublicParts& parts, const SharedCode& shared)
      : parts_(parts),
        shared_(shared),
        builder_(shared.module.getContext()),
        pointer_(builder_.getPtrTy()),
        number_(builder_.getInt64Ty()),
        status_(builder_.getInt32Ty()),
        cpu_test_(value::internal::DefineCpuTest(shared.module, parts.cpu)),
        choose_(WriteChoose()) {}

  // int (sizes..., threads, size_t* bytes)
  void WriteWorkspaceSize() {
    const Values arguments = Begin("workspace_size", {pointer_, pointer_});
    FailIf(builder_.CreateIsNull(arguments[1]), Status::kWrongPointer);
    builder_.CreateStore(WorkspaceBytes(CountOf(arguments[0])), arguments[1]);
    builder_.CreateRet(StatusOf(Status::kOk));
  }

  // int (sizes..., int output, int64_t* shape, int* rank)
  void WriteOutputShape() {
    const Values arguments = Begin("output_shape", {status_, pointer_, pointer_});
    const Facts& facts = shared_.facts;
    Value* output = builder_.CreateZExt(arguments[0], number_);
    FailIf(builder_.CreateICmpUGE(output, Int(facts.outputs)), Status::kWrongArgument);
    FailIf(
        builder_.CreateOr(builder_.CreateIsNull(arguments[1]), builder_.CreateIsNull(arguments[2])),
        Status::kWrongPointer);
    Value* place = builder_.CreateGEP(number_, Element(facts_, facts.ShapeAt(0)),
                                      builder_.CreateMul(output, Int(1 + facts.max_rank)));
    Value* rank = builder_.CreateLoad(number_, place);
    builder_.CreateStore(builder_.CreateTrunc(rank, status_), arguments[2]);
    builder_.CreateMemCpy(arguments[1], {}, Element(place, 1), {},
                          builder_.CreateMul(rank, Int(sizeof(int64_t))));
    builder_.CreateRet(StatusOf(Status::kOk));
  }

  // int (sizes..., inputs..., outputs..., [weights, size_t,] workspace, size_t, threads)
  void WriteRun() {
    const int64_t count = shared_.facts.arrays;
    const bool takes_weights = parts_.interface.takes_weights;
    Types types(count, pointer_);
    if (takes_weights) types.insert(types.end(), {pointer_, number_});
    types.insert(types.end(), {pointer_, number_, pointer_});
    const Values arguments = Begin("run", types);
    Value* threads = arguments.back();
    Value* given_bytes = arguments[arguments.size() - 2];
    Value* workspace = arguments[arguments.size() - 3];

    CheckArrays(arguments);
    Value* weights =
        takes_weights ? CheckWeights(arguments[count], arguments[count + 1]) : DefineWeights();
    Value* thread_count = CountOf(threads);
    Value* bytes = WorkspaceBytes(thread_count);
    FailIf(builder_.CreateICmpULT(given_bytes, bytes), Status::kSmallWorkspace);
    FailIf(builder_.CreateAnd(builder_.CreateIsNull(workspace), builder_.CreateIsNotNull(bytes)),
           Status::kWrongPointer);
    Value* skipped = builder_.CreateAnd(
        builder_.CreateNeg(builder_.CreatePtrToInt(workspace, number_)), kCacheLineBytes - 1);
    workspace = builder_.CreatePtrAdd(workspace, skipped);

    Value* task = NewTask(workspace, threads, thread_count);
    Value* arrays = Listed({arguments.begin(), arguments.begin() + count});
    builder_.CreateRet(builder_.CreateCall(parts_.variants[0].run->getFunctionType(), run_,
                                           {task, sizes_, arrays, workspace, weights}));
  }

  // const char* (int status). The texts lie in one string, with "unknown status" last.
  void WriteStatusText() {
    std::vector<std::string> texts = StatusTexts(parts_.cpu, shared_);
    texts.emplace_back("unknown status");
    std::string all;
    std::vector<uint64_t> starts;
    for (const std::string& text : texts) {
      starts.push_back(all.size());
      all += text + '\0';
    }
    llvm::LLVMContext& context = builder_.getContext();
    Value* string = Constant("einloom.texts", llvm::ConstantDataArray::getString(context, all));
    Value* table = Constant("einloom.starts", llvm::ConstantDataArray::get(context, starts));
    DeclarePublic("status_text", pointer_, {status_});
    Value* index = builder_.CreateBinaryIntrinsic(
        llvm::Intrinsic::umin, builder_.CreateZExt(function_->getArg(0), number_),
        Int(std::ssize(texts) - 1));
    builder_.CreateRet(builder_.CreatePtrAdd(
        string, builder_.CreateLoad(number_, builder_.CreateGEP(number_, table, index))));
  }

 private:
  Value* Int(int64_t number) { return builder_.getInt64(number); }
  Value* StatusOf(Status status) { return builder_.getInt32(static_cast<uint32_t>(status)); }
  Value* Element(Value* array, int64_t index) {
    return builder_.CreateConstGEP1_64(number_, array, index);
  }
  Value* Fact(int64_t index) { return builder_.CreateLoad(number_, Element(facts_, index)); }
  Value* Field(Value* record, size_t offset) {
    return builder_.CreateConstGEP1_64(builder_.getInt8Ty(), record, offset);
  }
  BasicBlock* NewBlock() { return BasicBlock::Create(builder_.getContext(), "", function_); }

  llvm::GlobalVariable* Constant(const char* name, llvm::Constant* value) {
    return new llvm::GlobalVariable(shared_.module, value->getType(), /*isConstant=*/true,
                                    llvm::GlobalValue::InternalLinkage, value, name);
  }

  Value* OnStack(size_t words) {
    BasicBlock& entry = function_->getEntryBlock();
    return llvm::IRBuilder<>(&entry, entry.begin())
        .CreateAlloca(llvm::ArrayType::get(number_, std::max<size_t>(words, 1)));
  }

  Value* Listed(const Values& values) {
    Value* array = OnStack(values.size());
    for (int64_t i = 0; i < std::ssize(values); ++i)
      builder_.CreateStore(values[i], Element(array, i));
    return array;
  }

  void ReturnIf(Value* condition, Value* result) {
    BasicBlock* returns = NewBlock();
    BasicBlock* next = NewBlock();
    builder_.CreateCondBr(condition, returns, next);
    llvm::IRBuilder<>(returns).CreateRet(result);
    builder_.SetInsertPoint(next);
  }
  void FailIf(Value* condition, Status status) { ReturnIf(condition, StatusOf(status)); }

  Value* IsMisaligned(Value* address, int64_t alignment) {
    return builder_.CreateIsNotNull(
        builder_.CreateAnd(builder_.CreatePtrToInt(address, number_), alignment - 1));
  }

  void Declare(const std::string& name, llvm::Type* result, const Types& parameters) {
    function_ = llvm::Function::Create(llvm::FunctionType::get(result, parameters, false),
                                       llvm::Function::InternalLinkage, name, shared_.module);
    function_->setDoesNotThrow();
    builder_.SetInsertPoint(NewBlock());
  }

  void DeclarePublic(std::string_view suffix, llvm::Type* result, const Types& parameters) {
    Declare(fmt::format("{}_{}", parts_.interface.prefix, suffix), result, parameters);
    function_->setLinkage(llvm::Function::ExternalLinkage);
    value::internal::KeepToBaseline(*function_);
  }

  // ptr (sizes, facts) gives the function that runs these sizes, or null.
  llvm::Function* WriteChoose() {
    Declare("einloom.choose", pointer_, {pointer_, pointer_});
    function_->addFnAttr(llvm::Attribute::NoInline);
    Value* none = llvm::ConstantPointerNull::get(pointer_);
    Value* pattern = Int(0);
    for (int64_t i = 0; i < std::ssize(parts_.interface.sizes); ++i) {
      Value* size = builder_.CreateLoad(number_, Element(function_->getArg(0), i));
      ReturnIf(builder_.CreateIsNeg(size), none);
      pattern = builder_.CreateAdd(
          builder_.CreateMul(pattern, Int(kLeastOpenSize + 1)),
          builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, size, Int(kLeastOpenSize)));
    }
    BasicBlock* unserved = NewBlock();
    llvm::IRBuilder<>(unserved).CreateRet(none);
    llvm::SwitchInst* cases = builder_.CreateSwitch(pattern, unserved);
    std::map<int64_t, std::vector<const VariantCode*>> by_pattern;
    for (const VariantCode& variant : parts_.variants)
      by_pattern[variant.pattern].push_back(&variant);
    for (const auto& [own, variants] : by_pattern) {
      builder_.SetInsertPoint(NewBlock());
      cases->addCase(builder_.getInt64(own), builder_.GetInsertBlock());
      for (const VariantCode* variant : variants) {
        ReturnIf(
            builder_.CreateCall(variant->measure, {function_->getArg(0), function_->getArg(1)}),
            variant->run);
      }
      builder_.CreateBr(unserved);
    }
    return function_;
  }

  // Starts a function that takes the sizes and then `others`, and gives the latter. It goes on once
  // the CPU and the sizes have passed.
  Values Begin(std::string_view suffix, const Types& others) {
    const size_t count = parts_.interface.sizes.size();
    Types parameters(count, number_);
    parameters.insert(parameters.end(), others.begin(), others.end());
    DeclarePublic(suffix, status_, parameters);
    Values sizes;
    Values rest;
    for (llvm::Argument& argument : function_->args())
      (sizes.size() < count ? sizes : rest).push_back(&argument);
    FailIf(builder_.CreateNot(builder_.CreateCall(cpu_test_)), Status::kUnsupportedCpu);
    sizes_ = Listed(sizes);
    facts_ = OnStack(shared_.facts.count());
    run_ = builder_.CreateCall(choose_, {sizes_, facts_});
    FailIf(builder_.CreateIsNull(run_), Status::kWrongSize);
    return rest;
  }

  // How many threads need scratch of their own: none if there is only one.
  Value* CountOf(Value* threads) {
    BasicBlock* before = builder_.GetInsertBlock();
    BasicBlock* given = NewBlock();
    BasicBlock* next = NewBlock();
    builder_.CreateCondBr(builder_.CreateIsNull(threads), next, given);
    builder_.SetInsertPoint(given);
    Value* count = builder_.CreateSExt(
        builder_.CreateLoad(status_, Field(threads, offsetof(Threads, count))), number_);
    FailIf(builder_.CreateICmpSLT(count, Int(1)), Status::kWrongArgument);
    Value* parallel_for =
        builder_.CreateLoad(pointer_, Field(threads, offsetof(Threads, parallel_for)));
    FailIf(builder_.CreateIsNull(parallel_for), Status::kWrongPointer);
    count = builder_.CreateSelect(builder_.CreateICmpEQ(count, Int(1)), Int(0), count);
    BasicBlock* checked = builder_.GetInsertBlock();
    builder_.CreateBr(next);
    builder_.SetInsertPoint(next);
    llvm::PHINode* result = builder_.CreatePHI(number_, 2);
    result->addIncoming(Int(0), before);
    result->addIncoming(count, checked);
    return result;
  }

  // With room to start at a cache line, so that any address will do.
  Value* WorkspaceBytes(Value* thread_count) {
    SizeCode sums(builder_, sizes_, /*checks=*/true);
    Value* buffers = Fact(Facts::kBufferBytes);
    Value* bytes = sums.Add(buffers, Fact(Facts::kScratchBytes));
    bytes = sums.Add(bytes, sums.Multiply(thread_count, Fact(Facts::kScratchBytesOfThread)));
    Value* padded = sums.Add(bytes, Int(kCacheLineBytes - 1));
    FailIf(sums.fails(), Status::kWrongSize);
    return builder_.CreateSelect(builder_.CreateIsNull(bytes), bytes, padded);
  }

  // An empty array may have any address.
  void CheckArrays(const Values& arrays) {
    std::vector<DType> dtypes;
    for (const Interface::Input& input : parts_.interface.inputs) dtypes.push_back(input.dtype);
    dtypes.insert(dtypes.end(), parts_.output_types.begin(), parts_.output_types.end());
    for (int64_t i = 0; i < std::ssize(dtypes); ++i) {
      Value* is_null = builder_.CreateIsNull(arrays[i]);
      Value* is_wrong =
          builder_.CreateOr(is_null, IsMisaligned(arrays[i], ElementSize(RealPartOf(dtypes[i]))));
      FailIf(builder_.CreateAnd(is_wrong, builder_.CreateIsNotNull(Fact(Facts::kArrayBytes + i))),
             Status::kWrongPointer);
    }
  }

  Value* CheckWeights(Value* weights, Value* bytes) {
    FailIf(builder_.CreateIsNull(weights), Status::kWrongPointer);
    FailIf(IsMisaligned(weights, kWeightsAlignment), Status::kWrongPointer);
    FailIf(builder_.CreateICmpNE(bytes, Int(std::ssize(parts_.weights.bytes.view))),
           Status::kWrongWeights);
    for (int64_t i = 0; const uint64_t word : parts_.weights.stamp) {
      FailIf(builder_.CreateICmpNE(builder_.CreateLoad(number_, Element(weights, i++)),
                                   builder_.getInt64(word)),
             Status::kWrongWeights);
    }
    return weights;
  }

  Value* DefineWeights() {
    llvm::GlobalVariable* weights =
        Constant("einloom.weights",
                 llvm::ConstantDataArray::getString(builder_.getContext(),
                                                    parts_.weights.bytes.view, /*AddNull=*/false));
    weights->setAlignment(llvm::Align(kCacheLineBytes));
    return weights;
  }

  Value* NewTask(Value* workspace, Value* threads, Value* thread_count) {
    Value* task = Listed(Values(sizeof(CodeTask) / sizeof(int64_t), Int(0)));
    Value* scratch = builder_.CreatePtrAdd(workspace, Fact(Facts::kBufferBytes));
    builder_.CreateStore(scratch, Field(task, offsetof(CodeTask, scratch)));
    builder_.CreateStore(builder_.CreateSelect(builder_.CreateIsNull(thread_count),
                                               llvm::ConstantPointerNull::get(pointer_), threads),
                         Field(task, offsetof(CodeTask, threads)));
    builder_.CreateStore(builder_.CreatePtrAdd(scratch, Fact(Facts::kScratchBytes)),
                         Field(task, offsetof(CodeTask, scratch_of_threads)));
    builder_.CreateStore(Fact(Facts::kScratchBytesOfThread),
                         Field(task, offsetof(CodeTask, scratch_bytes_of_thread)));
    return task;
  }

  const PublicParts& parts_;
  const SharedCode& shared_;
  llvm::IRBuilder<> builder_;
  llvm::PointerType* pointer_;
  llvm::Type* number_;
  llvm::Type* status_;

  // Of the function that is being written.
  llvm::Function* function_ = nullptr;
  Value* sizes_ = nullptr;
  Value* facts_ = nullptr;
  Value* run_ = nullptr;

  llvm::Function* cpu_test_;
  llvm::Function* choose_;
};

}  // namespace

void WritePublicFunctions(const PublicParts& parts, const SharedCode& shared) {
  PublicWriter writer(parts, shared);
  writer.WriteWorkspaceSize();
  writer.WriteOutputShape();
  writer.WriteRun();
  writer.WriteStatusText();
}

}  // namespace einloom::aot
