#include "engine/aot/variant_code.h"

#include <llvm/IR/Module.h>

#include <algorithm>
#include <span>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "engine/aot/runtime_code.h"
#include "engine/aot/size_code.h"
#include "engine/steps/row_tile.h"
#include "engine/steps/step_exporter.h"
#include "engine/value/ir/ir.h"

namespace einloom::aot {
namespace {

using Kind = Program::Buffer::Kind;
using llvm::Value;
using Values = std::vector<Value*>;

llvm::Function* Declare(llvm::Module& module, const char* name, llvm::Type* result, int pointers) {
  const std::vector<llvm::Type*> parameters(pointers,
                                            llvm::PointerType::get(module.getContext(), 0));
  auto* function = llvm::Function::Create(llvm::FunctionType::get(result, parameters, false),
                                          llvm::Function::InternalLinkage, name, module);
  function->setDoesNotThrow();
  function->addFnAttr(llvm::Attribute::NoInline);
  function->addFnAttr(llvm::Attribute::OptimizeForSize);
  llvm::BasicBlock::Create(module.getContext(), "", function);
  return function;
}

std::string NameOf(const Step& step) {
  return step.sites.empty() ? "a copy of an input or a constant" : step.sites[0]->description;
}

[[noreturn]] void RefuseStep(const Step& step, std::string_view reason) {
  Refuse("{} can't be compiled ahead of time, since {}", NameOf(step), reason);
}

StepExporter Exported(const Step& step) {
  StepExporter exporter;
  const StepKernel& kernel = step.kernel->best();
  if (!kernel.Export(exporter))
    RefuseStep(step, fmt::format("only the engine has its kernel ({})", kernel.Describe()));
  return exporter;
}

// A recurrence's own workspace: its round's buffers, and a spare place for each state.
struct RoundPlaces {
  SizeCode::Places places;
  Values spares;
  Value* bytes = nullptr;
};

// NOLINTBEGIN(misc-no-recursion): a recurrence's round is a program, which has none of its own.
SizeCode::Places PlaceAll(const Program& program, SizeCode& sizes, Value** all_bytes);

RoundPlaces PlaceRounds(const ExportedRounds& rounds, SizeCode& sizes) {
  RoundPlaces own;
  own.places = PlaceAll(*rounds.round, sizes, &own.bytes);
  for (size_t i = 0; i < rounds.states; ++i) {
    own.spares.push_back(own.bytes);
    if (i > 0) own.bytes = sizes.Add(own.bytes, sizes.WholeLines(sizes(rounds.bytes[i])));
  }
  return own;
}

// The recurrences take turns in what follows the program's buffers.
SizeCode::Places PlaceAll(const Program& program, SizeCode& sizes, Value** all_bytes) {
  SizeCode::Places places = sizes.Place(program);
  *all_bytes = places.bytes;
  for (const Step& step : program.steps) {
    const StepExporter exporter = Exported(step);
    if (const auto* rounds = std::get_if<ExportedRounds>(&exporter.step))
      *all_bytes =
          sizes.Max(*all_bytes, sizes.Add(places.bytes, PlaceRounds(*rounds, sizes).bytes));
  }
  return places;
}

class RunWriter {
 public:
  explicit RunWriter(SharedCode& shared)
      : shared_(shared),
        function_(Declare(shared.module, "einloom.run",
                          llvm::Type::getInt32Ty(shared.module.getContext()), 5)),
        builder_(&function_->getEntryBlock()),
        sizes_(builder_, function_->getArg(1), /*checks=*/false) {}

  llvm::Function* Write(const Variant& variant) {
    const Program& program = variant.lowered.program;
    Value* bytes = nullptr;
    Frame frame{.workspace = function_->getArg(3), .places = PlaceAll(program, sizes_, &bytes)};
    for (int64_t i = 0; i < shared_.facts.arrays; ++i) {
      llvm::Type* pointer = builder_.getPtrTy();
      (i < std::ssize(variant.input_bytes) ? frame.inputs : frame.outputs)
          .push_back(builder_.CreateLoad(
              pointer, builder_.CreateConstGEP1_64(pointer, function_->getArg(2), i)));
    }
    WriteSteps(program, frame);
    // The others are parts of inputs or of constants.
    for (size_t i = 0; const auto& [location, type] : variant.lowered.results) {
      Value* output = frame.outputs[i++];
      if (program.buffers[location.buffer].kind == Kind::kOutput) continue;
      builder_.CreateMemCpy(output, {}, AddressOf(location, program, frame), {},
                            sizes_(ByteSize(type.dtype, type.shape)));
    }
    builder_.CreateRet(builder_.getInt32(0));
    return function_;
  }

  const Sizes& asked() const { return sizes_.asked(); }
  int64_t scratch_bytes() const { return scratch_bytes_; }
  int64_t scratch_bytes_of_thread() const { return scratch_bytes_of_thread_; }

 private:
  // Where a program's buffers are.
  struct Frame {
    Values inputs;
    Values outputs;
    Value* workspace = nullptr;
    SizeCode::Places places;
  };

  Value* Int(int64_t number) { return builder_.getInt64(number); }
  Value* task() const { return function_->getArg(0); }
  Value* Shifted(Value* address, Value* bytes) {
    return bytes == Int(0) ? address : builder_.CreatePtrAdd(address, bytes);
  }
  Value* InWeights(int64_t position) { return Shifted(function_->getArg(4), Int(position)); }
  llvm::BasicBlock* NewBlock() {
    return llvm::BasicBlock::Create(function_->getContext(), "", function_);
  }

  // Stores 8-byte values in an array on the stack, which all steps share, and which grows to fit.
  Value* Listed(llvm::AllocaInst*& array, const Values& values) {
    llvm::BasicBlock& entry = function_->getEntryBlock();
    auto* type = llvm::ArrayType::get(builder_.getInt64Ty(), std::max<size_t>(values.size(), 1));
    if (array == nullptr) array = llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
    if (array->getAllocatedType()->getArrayNumElements() < values.size())
      array->setAllocatedType(type);
    for (size_t i = 0; i < values.size(); ++i)
      builder_.CreateStore(values[i], builder_.CreateConstGEP1_64(builder_.getInt64Ty(), array, i));
    return array;
  }

  // `body` gets each index below `count`, which is at least 1. So what it works out stays usable.
  void Repeat(Value* count, const std::function<void(Value*)>& body) {
    llvm::BasicBlock* before = builder_.GetInsertBlock();
    llvm::BasicBlock* head = NewBlock();
    builder_.CreateBr(head);
    builder_.SetInsertPoint(head);
    llvm::PHINode* index = builder_.CreatePHI(builder_.getInt64Ty(), 2);
    index->addIncoming(Int(0), before);
    body(index);
    Value* next = builder_.CreateNSWAdd(index, Int(1));
    index->addIncoming(next, builder_.GetInsertBlock());
    llvm::BasicBlock* after = NewBlock();
    builder_.CreateCondBr(builder_.CreateICmpSLT(next, count), head, after);
    builder_.SetInsertPoint(after);
  }

  Value* AddressOf(const Location& location, const Program& program, const Frame& frame) {
    const Program::Buffer& buffer = program.buffers[location.buffer];
    Value* start = buffer.kind == Kind::kInput    ? frame.inputs[buffer.position]
                   : buffer.kind == Kind::kOutput ? frame.outputs[buffer.position]
                   : buffer.kind == Kind::kConstant
                       ? InWeights(shared_.weights.Add(buffer.constant))
                       : Shifted(frame.workspace, frame.places.positions[location.buffer]);
    return Shifted(start, sizes_(location.offset));
  }

  void WriteSteps(const Program& program, const Frame& frame) {
    for (const Step& step : program.steps) {
      Values arrays;
      for (const Location& array : step.arrays) arrays.push_back(AddressOf(array, program, frame));
      const StepExporter exporter = Exported(step);
      if (const auto* kernel = std::get_if<ExportedKernel>(&exporter.step)) {
        WriteKernel(step, *kernel, std::move(arrays));
      } else if (const auto* table = std::get_if<TableContents>(&exporter.step)) {
        WriteTable(step, *table, arrays[0]);
      } else {
        WriteRounds(std::get<ExportedRounds>(exporter.step), arrays,
                    Shifted(frame.workspace, frame.places.bytes));
      }
    }
  }

  void WriteTable(const Step& step, const TableContents& table, Value* array) {
    if (table.kind == TableContents::Kind::kDraw)
      RefuseStep(step, "it draws new random numbers in each run");
    if (table.kind == TableContents::Kind::kPositions) {
      return Repeat(sizes_(table.sizes[0]), [&](Value* index) {
        builder_.CreateStore(index, builder_.CreateGEP(index->getType(), array, index));
      });
    }
    for (size_t i = 0; i < table.sizes.size(); ++i) {
      Value* element = sizes_(table.sizes[i]);
      if (table.dtype == DType::kInt32)
        element = builder_.CreateTrunc(element, builder_.getInt32Ty());
      if (table.dtype == DType::kFloat32)
        element = builder_.CreateSIToFP(element, builder_.getFloatTy());
      builder_.CreateStore(element, builder_.CreateConstGEP1_64(element->getType(), array, i));
    }
  }

  // As in the engine, the first state goes straight into the stack. The others take turns in two
  // places, of which the last round has the result.
  void WriteRounds(const ExportedRounds& recurrence, const Values& arrays, Value* workspace) {
    const RoundPlaces own = PlaceRounds(recurrence, sizes_);
    const std::span results = std::span(arrays).subspan(recurrence.bytes.size());
    Value* rounds = sizes_(recurrence.rounds);
    const auto slice = [&](Value* whole, size_t input, Value* round) {
      return Shifted(whole, builder_.CreateMul(round, sizes_(recurrence.bytes[input])));
    };
    const auto state_after = [&](Value* round, size_t i) {
      if (i == 0) return slice(results[0], 0, round);
      Value* is_odd = builder_.CreateTrunc(builder_.CreateSub(rounds, round), builder_.getInt1Ty());
      return builder_.CreateSelect(is_odd, results[1 + i], Shifted(workspace, own.spares[i]));
    };
    Frame frame{
        {arrays.begin(), arrays.begin() + std::ssize(recurrence.bytes)}, {}, workspace, own.places};
    Repeat(rounds, [&](Value* round) {
      for (size_t i = 0; i < recurrence.states; ++i) {
        Value* last = state_after(builder_.CreateSub(round, Int(1)), i);
        frame.inputs[i] = builder_.CreateSelect(builder_.CreateIsNull(round), arrays[i], last);
        frame.outputs.push_back(state_after(round, i));
      }
      for (size_t i = recurrence.states; i < recurrence.states + recurrence.sliced; ++i)
        frame.inputs[i] = slice(arrays[i], i, round);
      WriteSteps(*recurrence.round, frame);
    });
    builder_.CreateMemCpy(results[1], {}, frame.outputs[0], {}, sizes_(recurrence.bytes[0]));
  }

  void WriteKernel(const Step& step, const ExportedKernel& kernel, Values arrays) {
    const KernelCode& code =
        shared_.kernels.CodeOf(*kernel.program, kernel.tiles ? std::ssize(arrays) : -1);
    scratch_bytes_ = std::max(scratch_bytes_, code.scratch_bytes);
    scratch_bytes_of_thread_ = std::max(scratch_bytes_of_thread_, code.scratch_bytes_of_thread);
    for (size_t i = 0; i < kernel.zeroed.size(); ++i) {
      builder_.CreateMemSet(arrays[arrays.size() - kernel.zeroed.size() + i], builder_.getInt8(0),
                            sizes_(kernel.zeroed[i]), {});
    }
    if (kernel.tiles) {
      for (size_t i = 0; i < kernel.tiles->shifts.size(); ++i)
        arrays[i] = Shifted(arrays[i], sizes_(kernel.tiles->shifts[i]));
      arrays.push_back(Int(0));  // The place of the units.
    }
    if (kernel.sizes) {
      Values sizes;
      for (const Size& size : *kernel.sizes) sizes.push_back(sizes_(size));
      arrays.push_back(Listed(kernel_sizes_, sizes));
    }
    PassGlobals(step, kernel.program->module());
    Value* addresses = Listed(addresses_, arrays);
    Value* status = kernel.tiles ? CallTiles(code.function, *kernel.tiles, addresses)
                                 : builder_.CreateCall(code.function, {task(), addresses});
    if (kernel.program->NumChecks() > 0 || kernel.program->module().recursive)
      ReturnIfFailed(step, kernel.program->module(), status);
  }

  void PassGlobals(const Step& step, const value::ir::Module& module) {
    if (std::ranges::all_of(module.globals, &value::ir::Global::IsPartOfCode)) return;
    Values globals;
    for (const value::ir::Global& global : module.globals) {
      if (!global.constant) RefuseStep(step, "it keeps a state from one run to the next");
      const std::string_view bytes(reinterpret_cast<const char*>(global.initial.data()),
                                   global.initial.size());
      globals.push_back(global.IsPartOfCode() ? Int(0) : InWeights(shared_.weights.Add(bytes)));
    }
    builder_.CreateStore(Listed(globals_, globals),
                         Shifted(task(), Int(offsetof(value::internal::Task, globals))));
  }

  // Work that is done before a second thread would have woken stays on this one.
  Value* CallTiles(llvm::Function* chunk, const ExportedKernel::Tiles& tiles, Value* addresses) {
    llvm::Type* real = builder_.getDoubleTy();
    Value* cycles = llvm::ConstantFP::get(real, tiles.term_cycles);
    for (const Size& extent : tiles.extents)
      cycles = builder_.CreateFMul(cycles, builder_.CreateSIToFP(sizes_(extent), real));
    Value* units = sizes_(tiles.units);
    llvm::BasicBlock* alone = NewBlock();
    llvm::BasicBlock* shared = NewBlock();
    llvm::BasicBlock* next = NewBlock();
    builder_.CreateCondBr(
        builder_.CreateFCmpOLT(cycles, llvm::ConstantFP::get(real, kLeastParallelTileCycles)),
        alone, shared);
    llvm::PHINode* status = llvm::PHINode::Create(builder_.getInt32Ty(), 2, "", next);
    builder_.SetInsertPoint(alone);
    status->addIncoming(builder_.CreateCall(chunk, {task(), addresses, Int(0), units}), alone);
    builder_.CreateBr(next);
    builder_.SetInsertPoint(shared);
    llvm::Function* hook = shared_.module.getFunction(value::internal::kParallelHook);
    status->addIncoming(builder_.CreateCall(hook, {task(), chunk, addresses, units}), shared);
    builder_.CreateBr(next);
    builder_.SetInsertPoint(next);
    return status;
  }

  // A kernel's status is the number of its complaint, plus 1.
  void ReturnIfFailed(const Step& step, const value::ir::Module& module, Value* status) {
    std::vector<std::string> texts;
    texts.reserve(module.complaints.size());
    for (const auto& [before, after] : module.complaints)
      texts.push_back(fmt::format("{}: {}{}", NameOf(step), before, after ? "N" + *after : ""));
    const auto [first, is_new] =
        shared_.first_failures.try_emplace(texts, std::ssize(shared_.failures));
    if (is_new) shared_.failures.insert(shared_.failures.end(), texts.begin(), texts.end());
    llvm::BasicBlock* failed = NewBlock();
    llvm::BasicBlock* next = NewBlock();
    builder_.CreateCondBr(builder_.CreateIsNull(status), next, failed);
    builder_.SetInsertPoint(failed);
    const int64_t shift = static_cast<int64_t>(Status::kFailedCheck) + first->second - 1;
    builder_.CreateRet(
        builder_.CreateSelect(builder_.CreateIsNeg(status),
                              builder_.getInt32(static_cast<uint32_t>(Status::kOutOfMemory)),
                              builder_.CreateAdd(status, builder_.getInt32(shift))));
    builder_.SetInsertPoint(next);
  }

  SharedCode& shared_;
  llvm::Function* function_;
  llvm::IRBuilder<> builder_;
  SizeCode sizes_;
  llvm::AllocaInst* addresses_ = nullptr;
  llvm::AllocaInst* kernel_sizes_ = nullptr;
  llvm::AllocaInst* globals_ = nullptr;
  int64_t scratch_bytes_ = 0;
  int64_t scratch_bytes_of_thread_ = 0;
};
// NOLINTEND(misc-no-recursion)

// It works out all that `run` will, but with checks.
llvm::Function* WriteMeasure(const Variant& variant, const RunWriter& run, SharedCode& shared) {
  llvm::Function* function = Declare(shared.module, "einloom.measure",
                                     llvm::Type::getInt1Ty(shared.module.getContext()), 2);
  llvm::IRBuilder<> builder(&function->getEntryBlock());
  SizeCode sizes(builder, function->getArg(0), /*checks=*/true);
  const auto tell = [&](int64_t fact, Value* value) {
    builder.CreateStore(value,
                        builder.CreateConstGEP1_64(value->getType(), function->getArg(1), fact));
  };
  for (const Size& size : run.asked()) {
    Poll();
    sizes(size);
  }
  Value* bytes = nullptr;
  PlaceAll(variant.lowered.program, sizes, &bytes);
  tell(Facts::kBufferBytes, bytes);
  tell(Facts::kScratchBytes, sizes(run.scratch_bytes()));
  tell(Facts::kScratchBytesOfThread, sizes(run.scratch_bytes_of_thread()));
  int64_t array = Facts::kArrayBytes;
  for (const Size& input : variant.input_bytes) tell(array++, sizes(input));
  for (int64_t output = 0; const auto& [location, type] : variant.lowered.results) {
    tell(array++, sizes(ByteSize(type.dtype, type.shape)));
    int64_t fact = shared.facts.ShapeAt(output++);
    tell(fact, sizes(type.shape.size()));
    for (const Size& size : type.shape) tell(++fact, sizes(size));
  }
  // Last, in case anything above has added one.
  for (const SizeCondition& condition : ConditionsOf(variant.symbols, 0)) sizes.Require(condition);
  builder.CreateRet(builder.CreateNot(sizes.fails()));
  return function;
}

}  // namespace

VariantCode WriteVariant(const Variant& variant, SharedCode& shared) {
  RunWriter writer(shared);
  llvm::Function* run = writer.Write(variant);
  return {PatternOf(variant.example), WriteMeasure(variant, writer, shared), run};
}

}  // namespace einloom::aot
