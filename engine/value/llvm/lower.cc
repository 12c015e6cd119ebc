// Every function takes the Task first and returns a status. It allocates its large arrays on entry,
// and has one exit, which releases them whether or not it failed.
#include "engine/value/llvm/lower.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "engine/value/ir/passes.h"
#include "engine/value/llvm/arithmetic.h"
#include "engine/value/llvm/memory_access.h"
#include "engine/value/task.h"

namespace einloom::value::internal {
namespace {

using ir::Id;
using ir::Kind;

// With the limit on the depth of calls, this keeps the stack under 2 MiB.
constexpr int64_t kStackBytes = 8 << 10;

// What the functions of one kernel share.
struct Unit {
  const ir::Module& source;
  bool hosted;
  llvm::Module& target;
  std::vector<llvm::Function*> functions;
  std::vector<llvm::GlobalVariable*> globals;  // Null for one that the Task points to.

  llvm::PointerType* Pointer() const { return llvm::PointerType::get(target.getContext(), 0); }

  llvm::Function* Declare(const llvm::Twine& name, llvm::ArrayRef<llvm::Type*> parameters) const {
    auto* type =
        llvm::FunctionType::get(llvm::Type::getInt32Ty(target.getContext()), parameters, false);
    auto* function = llvm::Function::Create(type, llvm::Function::InternalLinkage, name, target);
    function->setDoesNotThrow();
    const std::string bits = std::to_string(8 * source.vector_bytes);
    function->addFnAttr("prefer-vector-width", bits);
    function->addFnAttr("min-legal-vector-width", bits);
    return function;
  }
};

class FunctionLowering {
 public:
  FunctionLowering(Unit& unit, const ir::Function& source, llvm::Function* function)
      : unit_(unit),
        source_(source),
        function_(function),
        task_(function->getArg(0)),
        builder_(NewBlock()),
        prologue_(builder_.GetInsertBlock()),
        exit_(NewBlock()) {
    function->addParamAttr(0, llvm::Attribute::NoAlias);
    status_ = llvm::PHINode::Create(builder_.getInt32Ty(), 2, "status", exit_);
  }

  void LowerFunction() {
    for (size_t i = 0; i < source_.parameters.size(); ++i)
      values_[source_.parameters[i]] = function_->getArg(i + 1);
    const bool counts_depth = unit_.source.recursive && &source_ != unit_.source.functions.data();
    Frame(source_.body, [&] {
      llvm::Value* depth_at = Field(offsetof(Task, depth));
      llvm::Value* depth =
          counts_depth ? builder_.CreateLoad(builder_.getInt64Ty(), depth_at) : nullptr;
      if (counts_depth) {
        ExitUnless(builder_.CreateICmpSLT(depth, Int(kMaxCallDepth)),
                   builder_.getInt32(source_.too_deep + 1));
        builder_.CreateStore(builder_.CreateAdd(depth, Int(1)), depth_at);
      }
      if (source_.poll_work != 0) Poll(Int(source_.poll_work));
      LowerBlock(source_.body);
      if (counts_depth) builder_.CreateStore(depth, depth_at);
    });
  }

 private:
  llvm::BasicBlock* NewBlock() {
    return llvm::BasicBlock::Create(function_->getContext(), "", function_);
  }
  llvm::Value* Int(int64_t number) { return builder_.getInt64(number); }
  llvm::Value* Field(size_t offset) {
    return builder_.CreateConstInBoundsGEP1_64(builder_.getInt8Ty(), task_, offset);
  }

  llvm::AllocaInst* OnStack(llvm::Type* type) {
    return llvm::IRBuilder<>(prologue_, prologue_->begin()).CreateAlloca(type);
  }

  llvm::CallInst* CallOut(const char* name, llvm::Type* result,
                          llvm::ArrayRef<llvm::Value*> arguments) {
    std::vector<llvm::Type*> types;
    for (llvm::Value* argument : arguments) types.push_back(argument->getType());
    return builder_.CreateCall(
        unit_.target.getOrInsertFunction(name, llvm::FunctionType::get(result, types, false)),
        arguments);
  }

  void IfRarely(llvm::Value* condition, const std::function<void()>& body) {
    llvm::BasicBlock* rare = NewBlock();
    llvm::BasicBlock* next = NewBlock();
    builder_.CreateCondBr(condition, rare, next,
                          llvm::MDBuilder(function_->getContext()).createUnlikelyBranchWeights());
    builder_.SetInsertPoint(rare);
    body();
    if (builder_.GetInsertBlock()->getTerminator() == nullptr) builder_.CreateBr(next);
    builder_.SetInsertPoint(next);
  }

  void Exit(llvm::Value* status) {
    status_->addIncoming(status, builder_.GetInsertBlock());
    builder_.CreateBr(exit_);
  }

  void ExitUnless(llvm::Value* condition, llvm::Value* status, llvm::Value* shown = nullptr) {
    IfRarely(builder_.CreateNot(condition), [&] {
      if (shown != nullptr) builder_.CreateStore(shown, Field(offsetof(Task, shown)));
      Exit(status);
    });
  }

  void PassOn(llvm::Value* status) { ExitUnless(builder_.CreateIsNull(status), status); }

  void Poll(llvm::Value* work) {
    if (!unit_.hosted) return;
    llvm::Value* fuel_at = Field(offsetof(Task, fuel));
    llvm::Value* fuel =
        builder_.CreateSub(builder_.CreateLoad(builder_.getInt64Ty(), fuel_at), work);
    builder_.CreateStore(fuel, fuel_at);
    IfRarely(builder_.CreateIsNeg(fuel),
             [&] { PassOn(CallOut(kPollHook, builder_.getInt32Ty(), {task_})); });
  }

  // Wraps `body` in the allocation and the release of the arrays of `block`.
  void Frame(const ir::Block& block, const std::function<void()>& body) {
    std::vector<llvm::Value*> heap;
    int64_t stack_bytes = 0;
    PlaceArrays(block, stack_bytes, heap);
    for (llvm::Value* array : heap)
      ExitUnless(builder_.CreateIsNotNull(array), builder_.getInt32(kStatusStopped));
    body();
    Exit(builder_.getInt32(kStatusDone));
    builder_.SetInsertPoint(exit_);
    for (llvm::Value* array : heap)
      CallOut(unit_.hosted ? kReleaseHook : "free", builder_.getVoidTy(), {array});
    for (const auto& [id, open] : open_arrays_) Release(open);
    builder_.CreateRet(status_);
  }

  // Where an array whose size only running tells has its address, and the bytes that it has there.
  struct OpenArray {
    llvm::Value* address = nullptr;
    llvm::Value* room = nullptr;
  };

  void Release(const OpenArray& open) {
    CallOut(unit_.hosted ? kReleaseOpenHook : "free", builder_.getVoidTy(),
            {builder_.CreateLoad(unit_.Pointer(), open.address)});
  }

  // It keeps the memory of an earlier round, if that is enough.
  llvm::Value* AllocateOpen(const OpenArray& open, llvm::Value* bytes) {
    IfRarely(builder_.CreateICmpSGT(bytes, builder_.CreateLoad(bytes->getType(), open.room)), [&] {
      Release(open);
      llvm::CallInst* array = unit_.hosted
                                  ? CallOut(kAllocateOpenHook, unit_.Pointer(), {task_, bytes})
                                  : CallOut("malloc", unit_.Pointer(), {bytes});
      array->addRetAttr(llvm::Attribute::NoAlias);
      builder_.CreateStore(array, open.address);
      builder_.CreateStore(bytes, open.room);
      ExitUnless(builder_.CreateIsNotNull(array), builder_.getInt32(kStatusStopped));
    });
    return builder_.CreateLoad(unit_.Pointer(), open.address);
  }

  void PlaceArrays(const ir::Block& block, int64_t& stack_bytes, std::vector<llvm::Value*>& heap) {
    for (const Id id : block) {
      const ir::Instruction& instruction = source_[id];
      if (instruction.kind == Kind::kParallelFor && unit_.hosted) continue;
      for (const ir::Block& inner : instruction.blocks) PlaceArrays(inner, stack_bytes, heap);
      if (instruction.kind != Kind::kAllocate) continue;
      if (!instruction.operands.empty()) {
        llvm::Value* array = OnStack(unit_.Pointer());
        llvm::Value* room = OnStack(builder_.getInt64Ty());
        builder_.CreateStore(llvm::ConstantPointerNull::get(unit_.Pointer()), array);
        builder_.CreateStore(Int(0), room);
        open_arrays_[id] = {array, room};
        continue;
      }
      const int64_t bytes = instruction.number * ElementSize(instruction.type.dtype);
      if (bytes <= 16 || stack_bytes + bytes <= kStackBytes) {
        stack_bytes += bytes;
        values_[id] = OnStack(
            llvm::ArrayType::get(StoredType(builder_, instruction.type.dtype), instruction.number));
        continue;
      }
      llvm::CallInst* array = unit_.hosted
                                  ? CallOut(kAllocateHook, unit_.Pointer(), {task_, Int(bytes)})
                                  : CallOut("malloc", unit_.Pointer(), {Int(bytes)});
      array->addRetAttr(llvm::Attribute::NoAlias);
      heap.push_back(values_[id] = array);
    }
  }

  llvm::Value* ValueOf(Id id) {
    const ir::Instruction& instruction = source_[id];
    if (instruction.kind == Kind::kConstant)
      return LlvmConstant(function_->getContext(), instruction.type, instruction.lanes);
    if (instruction.kind != Kind::kGlobal) return values_.at(id);
    if (unit_.globals[instruction.number] != nullptr) return unit_.globals[instruction.number];
    llvm::Value*& address = values_[id];
    if (address != nullptr) return address;
    const llvm::IRBuilderBase::InsertPointGuard guard(builder_);
    builder_.SetInsertPoint(prologue_, prologue_->begin());
    llvm::Value* table = builder_.CreateLoad(unit_.Pointer(), Field(offsetof(Task, globals)));
    return address = builder_.CreateLoad(
               unit_.Pointer(),
               builder_.CreateConstGEP1_64(unit_.Pointer(), table, instruction.number));
  }

  void LowerBlock(const ir::Block& block) {
    for (const Id id : block) {
      if (llvm::Value* value = LowerInstruction(id, source_[id])) values_[id] = value;
    }
  }

  llvm::Value* LowerInstruction(Id id, const ir::Instruction& instruction) {
    if (instruction.kind == Kind::kWhile) return LowerWhile(instruction);
    std::vector<llvm::Value*> in;
    for (const Id operand : instruction.operands) in.push_back(ValueOf(operand));
    const Type last = in.empty() ? Type() : source_[instruction.operands.back()].type;
    llvm::Type* type = LlvmType(function_->getContext(), instruction.type);
    switch (instruction.kind) {
      case Kind::kApply:
        return EmitOperation(builder_, instruction.op, last.dtype, instruction.type, in);
      case Kind::kShuffle:
        return EmitShuffle(builder_, in[0], in[1], instruction.lanes);
      case Kind::kSpecial:
        return EmitSpecial(builder_, static_cast<Special>(instruction.number), in);
      case Kind::kAllocate:
        if (in.empty()) break;
        return AllocateOpen(open_arrays_.at(id),
                            builder_.CreateMul(in[0], Int(ElementSize(instruction.type.dtype))));
      case Kind::kVariable:
        return builder_.CreateStore(in[0], OnStack(type))->getPointerOperand();
      case Kind::kGet:
        return builder_.CreateLoad(type, in[0]);
      case Kind::kSet:
        return builder_.CreateStore(in[1], in[0]);
      case Kind::kFill:
        EmitFill(builder_, in[0], in.size() == 2 ? in[1] : nullptr, last.dtype, instruction.number);
        break;
      case Kind::kLoad:
        return EmitLoad(builder_, {instruction.type, in[0], in[1], in[2], instruction.number});
      case Kind::kStore:
        EmitStore(builder_, {last, in[0], in[1], in[2], instruction.number}, in[3]);
        break;
      case Kind::kPrefetch:
        EmitPrefetch(builder_, {source_[instruction.operands[0]].type, in[0], in[1]});
        break;
      case Kind::kCheck:
        ExitUnless(in[0], builder_.getInt32(instruction.number + 1), in[1]);
        break;
      case Kind::kIf:
        LowerIf(in[0], instruction);
        break;
      case Kind::kFor:
      case Kind::kParallelFor:
        if (instruction.kind == Kind::kParallelFor && unit_.hosted)
          return LowerParallel(id, Rounds(in[0], in[1], instruction.number));
        LowerRounds(id, Int(0), Rounds(in[0], in[1], instruction.number));
        break;
      case Kind::kCall:
        LowerCall(instruction, in);
        break;
      default:
        break;
    }
    return nullptr;
  }

  void LowerIf(llvm::Value* condition, const ir::Instruction& instruction) {
    const std::array arms = {NewBlock(), NewBlock()};
    llvm::BasicBlock* next = NewBlock();
    builder_.CreateCondBr(condition, arms[0], arms[1]);
    for (size_t i = 0; i < arms.size(); ++i) {
      builder_.SetInsertPoint(arms[i]);
      LowerBlock(instruction.blocks[i]);
      builder_.CreateBr(next);
    }
    builder_.SetInsertPoint(next);
  }

  // Returns the branch back to the start.
  llvm::BranchInst* Repeat(const std::function<llvm::Value*()>& condition,
                           const std::function<void()>& body) {
    llvm::BasicBlock* head = NewBlock();
    llvm::BasicBlock* round = NewBlock();
    llvm::BasicBlock* next = NewBlock();
    builder_.CreateBr(head);
    builder_.SetInsertPoint(head);
    builder_.CreateCondBr(condition(), round, next);
    builder_.SetInsertPoint(round);
    body();
    llvm::BranchInst* back = builder_.CreateBr(head);
    builder_.SetInsertPoint(next);
    return back;
  }

  llvm::Value* LowerWhile(const ir::Instruction& loop) {
    const auto condition = [&] {
      Poll(Int(loop.poll_work));
      LowerBlock(loop.blocks[0]);
      return ValueOf(loop.operands[0]);
    };
    return Repeat(condition, [&] { LowerBlock(loop.blocks[1]); });
  }

  // As TripCount.
  llvm::Value* Rounds(llvm::Value* begin, llvm::Value* end, int64_t step) {
    if (step < 0) std::swap(begin, end);
    const uint64_t stride = step < 0 ? 0 - static_cast<uint64_t>(step) : step;
    llvm::Value* last = builder_.CreateUDiv(
        builder_.CreateSub(builder_.CreateSub(end, begin), Int(1)), builder_.getInt64(stride));
    return builder_.CreateSelect(builder_.CreateICmpSLT(begin, end),
                                 builder_.CreateAdd(last, Int(1)), Int(0));
  }

  // Counts from `first` up to `end`, without sign. The body returns the next count.
  llvm::BranchInst* Count(llvm::Value* first, llvm::Value* end,
                          const std::function<llvm::Value*(llvm::Value*)>& body) {
    llvm::Value* counter =
        builder_.CreateStore(first, OnStack(builder_.getInt64Ty()))->getPointerOperand();
    llvm::Value* count = nullptr;
    return Repeat(
        [&] {
          return builder_.CreateICmpULT(count = builder_.CreateLoad(builder_.getInt64Ty(), counter),
                                        end);
        },
        [&] { builder_.CreateStore(body(count), counter); });
  }

  // A loop that polls runs in chunks, so that the inner loop can still be vectorised.
  void LowerRounds(Id id, llvm::Value* first, llvm::Value* end) {
    const ir::Instruction& loop = source_[id];
    const int64_t work = unit_.hosted ? loop.poll_work : 0;
    const int64_t chunk =
        work == 0 ? 0
                  : static_cast<int64_t>(std::bit_floor<uint64_t>(ir::kWorkBetweenPolls / work));
    const auto run = [&](llvm::Value* from, llvm::Value* to, bool polls) {
      Unroll(loop.unroll, Count(from, to, [&](llvm::Value* round) {
               if (polls) Poll(Int(work));
               values_[id] = builder_.CreateAdd(ValueOf(loop.operands[0]),
                                                builder_.CreateMul(round, Int(loop.number)));
               LowerBlock(loop.blocks[0]);
               return builder_.CreateNUWAdd(round, Int(1));
             }));
    };
    constexpr int64_t kLongRound = 512;  // Beside which a poll costs nothing.
    if (work == 0 || work >= kLongRound) return run(first, end, work != 0);
    Count(first, end, [&](llvm::Value* from) {
      llvm::Value* rounds = builder_.CreateBinaryIntrinsic(
          llvm::Intrinsic::umin, builder_.CreateSub(end, from), Int(chunk));
      Poll(builder_.CreateMul(rounds, Int(work)));
      llvm::Value* to = builder_.CreateNUWAdd(from, rounds);
      run(from, to, false);
      return to;
    });
  }

  void Unroll(int factor, llvm::BranchInst* back) {
    if (factor == 0) return;
    llvm::LLVMContext& context = function_->getContext();
    std::vector<llvm::Metadata*> hint = {llvm::MDString::get(
        context, factor == 1 ? "llvm.loop.unroll.disable" : "llvm.loop.unroll.count")};
    if (factor > 1) hint.push_back(llvm::ConstantAsMetadata::get(builder_.getInt32(factor)));
    llvm::MDNode* node =
        llvm::MDNode::getDistinct(context, {nullptr, llvm::MDNode::get(context, hint)});
    node->replaceOperandWith(0, node);
    back->setMetadata(llvm::LLVMContext::MD_loop, node);
  }

  void LowerCall(const ir::Instruction& call, const std::vector<llvm::Value*>& in) {
    std::vector<llvm::Value*> arguments = {task_};
    for (size_t i = 0; i < in.size(); i += 2) {
      arguments.push_back(builder_.CreateGEP(
          StoredType(builder_, source_[call.operands[i]].type.dtype), in[i], in[i + 1]));
    }
    PassOn(builder_.CreateCall(unit_.functions[call.number], arguments));
  }

  // The registers from outside a loop that it uses.
  std::vector<Id> CapturesOf(Id loop) const {
    std::set<Id> used = {source_[loop].operands[0]};
    ir::Walk(source_, source_[loop].blocks[0],
             [&](Id id) { used.insert(source_[id].operands.begin(), source_[id].operands.end()); });
    ir::Walk(source_, {loop}, [&](Id id) { used.erase(id); });
    std::erase_if(used, [&](Id id) {
      return source_[id].kind == Kind::kConstant || source_[id].kind == Kind::kGlobal;
    });
    return {used.begin(), used.end()};
  }

  // The body takes its captures as parameters, which can be marked as not overlapping. The Chunk
  // only unpacks them.
  llvm::Value* LowerParallel(Id id, llvm::Value* rounds) {
    const std::vector<Id> captures = CapturesOf(id);
    std::vector<llvm::Type*> types = {unit_.Pointer(), builder_.getInt64Ty(),
                                      builder_.getInt64Ty()};
    constexpr unsigned kFixed = 3;
    for (const Id capture : captures) types.push_back(ValueOf(capture)->getType());
    auto* record_type =
        llvm::StructType::get(function_->getContext(), llvm::ArrayRef(types).drop_front(kFixed));
    llvm::Value* record = OnStack(record_type);

    llvm::Function* body = unit_.Declare("einloom.rounds", types);
    llvm::Function* chunk =
        unit_.Declare("einloom.chunk", {unit_.Pointer(), unit_.Pointer(), types[1], types[2]});
    FunctionLowering inner(unit_, source_, body);
    llvm::IRBuilder<> unpack(llvm::BasicBlock::Create(function_->getContext(), "", chunk));
    std::vector<llvm::Value*> arguments = {chunk->getArg(0), chunk->getArg(2), chunk->getArg(3)};
    for (unsigned i = 0; i < captures.size(); ++i) {
      builder_.CreateStore(ValueOf(captures[i]), builder_.CreateStructGEP(record_type, record, i));
      arguments.push_back(unpack.CreateLoad(
          types[kFixed + i], unpack.CreateStructGEP(record_type, chunk->getArg(1), i)));
      inner.values_[captures[i]] = body->getArg(kFixed + i);
      const bool may_alias = source_[captures[i]].kind == Kind::kParameter &&
                             &source_ != unit_.source.functions.data();
      if (types[kFixed + i]->isPointerTy() && !may_alias)
        body->addParamAttr(kFixed + i, llvm::Attribute::NoAlias);
    }
    unpack.CreateRet(unpack.CreateCall(body, arguments));
    inner.Frame(source_[id].blocks[0],
                [&] { inner.LowerRounds(id, body->getArg(1), body->getArg(2)); });
    PassOn(CallOut(kParallelHook, builder_.getInt32Ty(), {task_, chunk, record, rounds}));
    return nullptr;
  }

  Unit& unit_;
  const ir::Function& source_;
  llvm::Function* function_;
  llvm::Value* task_;
  llvm::IRBuilder<> builder_;
  llvm::BasicBlock* prologue_;
  llvm::BasicBlock* exit_;
  llvm::PHINode* status_ = nullptr;
  std::unordered_map<Id, llvm::Value*> values_;
  std::map<Id, OpenArray> open_arrays_;
};

llvm::GlobalVariable* DefineGlobal(const ir::Global& global, llvm::Module& target) {
  llvm::LLVMContext& context = target.getContext();
  llvm::Constant* initial =
      global.initial.empty()
          ? llvm::Constant::getNullValue(llvm::ArrayType::get(
                llvm::Type::getInt8Ty(context), global.count * ElementSize(global.dtype)))
          : llvm::ConstantDataArray::getString(
                context,
                {reinterpret_cast<const char*>(global.initial.data()), global.initial.size()},
                false);
  auto* variable =
      new llvm::GlobalVariable(target, initial->getType(), global.constant,
                               llvm::GlobalValue::InternalLinkage, initial, "einloom.global");
  variable->setAlignment(llvm::Align(global.count > 4 ? 64 : 8));
  return variable;
}

llvm::Function* DefineEntry(const Unit& unit, const std::string& symbol) {
  const size_t count = unit.source.functions[0].parameters.size();
  llvm::Function* entry =
      unit.Declare(symbol, std::vector<llvm::Type*>(unit.hosted ? 2 : count, unit.Pointer()));
  entry->setLinkage(llvm::Function::ExternalLinkage);
  llvm::IRBuilder<> builder(llvm::BasicBlock::Create(unit.target.getContext(), "", entry));
  auto* task_type = llvm::ArrayType::get(builder.getInt64Ty(), sizeof(Task) / sizeof(int64_t));
  std::vector<llvm::Value*> arguments = {
      unit.hosted ? entry->getArg(0)
                  : builder
                        .CreateStore(llvm::Constant::getNullValue(task_type),
                                     builder.CreateAlloca(task_type))
                        ->getPointerOperand()};
  for (unsigned i = 0; i < count; ++i) {
    unit.functions[0]->addParamAttr(i + 1, llvm::Attribute::NoAlias);
    if (unit.hosted) {
      arguments.push_back(builder.CreateLoad(
          unit.Pointer(), builder.CreateConstGEP1_64(unit.Pointer(), entry->getArg(1), i)));
    } else {
      arguments.push_back(entry->getArg(i));
    }
  }
  llvm::CallInst* call = builder.CreateCall(unit.functions[0], arguments);
  // Inlining would have LLVM optimise the kernel twice.
  if (unit.hosted) call->setIsNoInline();
  builder.CreateRet(call);
  return entry;
}

}  // namespace

llvm::Function* Lower(const ir::Module& module, Setting setting, const std::string& symbol,
                      llvm::Module& target) {
  Unit unit{module, setting == Setting::kHosted, target};
  for (const ir::Global& global : module.globals) {
    unit.globals.push_back(!unit.hosted || global.IsPartOfCode() ? DefineGlobal(global, target)
                                                                 : nullptr);
  }
  for (const ir::Function& function : module.functions) {
    unit.functions.push_back(
        unit.Declare("einloom.function",
                     std::vector<llvm::Type*>(function.parameters.size() + 1, unit.Pointer())));
  }
  for (size_t i = 0; i < module.functions.size(); ++i) {
    FunctionLowering(unit, module.functions[i], unit.functions[i]).LowerFunction();
  }
  return DefineEntry(unit, symbol);
}

}  // namespace einloom::value::internal
