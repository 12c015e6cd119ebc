// The context that records.
//
// A Scalar is a plain register, or a constant, for as long as it is used in the block that made it.
// It becomes a variable when an inner block assigns to it, or an inner loop reads it, since that
// loop may yet assign to it. A loop or a branch joins its block only once it is complete, so a
// variable that is declared meanwhile lands just before it.
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/refuse.h"
#include "engine/value/context.h"
#include "engine/value/fold.h"
#include "engine/value/ir/passes.h"
#include "engine/value/semantics.h"

namespace einloom::value {
namespace internal {
namespace {

using ir::Id;
using ir::Kind;

class Recorder final : public Semantics {
 public:
  explicit Recorder(ContextOptions options) : Semantics(std::move(options)) { Start(); }

  Home Here() const override { return {frame_.open.back().scope, true}; }

  bool MayChangeLater(Home home) const override {
    return home.recorded &&
           std::any_of(frame_.open.begin() + DepthOf(home.scope) + 1, frame_.open.end(),
                       [](const OpenBlock& block) { return block.loop; });
  }

  Datum Read(Cell& cell, Home home) override {
    if (!home.recorded) return cell.datum;
    if (cell.variable < 0 && !MayChangeLater(home)) return cell.datum;
    if (home.scope != Here().scope)
      return Append({Kind::kGet, cell.datum.type, {Declare(cell, home)}});
    cell = {cell.changed ? Append({Kind::kGet, cell.datum.type, {cell.variable}}) : cell.datum};
    return cell.datum;
  }

  void Write(Cell& cell, Home home, const Datum& datum) override {
    if (!home.recorded) Refuse("a kernel assigns to a Scalar that was made outside its context");
    if (home.scope == Here().scope) {
      cell = {datum};
    } else {
      Append({Kind::kSet, {}, {Declare(cell, home), Use(datum)}});
      cell.changed = true;
    }
  }

  Datum Record(Op op, Type type, std::span<const Datum> operands) override {
    ir::Instruction instruction{.kind = Kind::kApply, .type = type, .op = op};
    for (const Datum& operand : operands) instruction.operands.push_back(Use(operand));
    return Append(std::move(instruction));
  }

  Datum RecordShuffle(const Datum& first, const Datum& second,
                      std::span<const uint64_t> picks) override {
    return Append({.kind = Kind::kShuffle,
                   .type = {first.type.dtype, static_cast<int>(picks.size())},
                   .operands = {Use(first), Use(second)},
                   .lanes = {picks.begin(), picks.end()}});
  }

  Datum RecordSpecial(int64_t function, std::span<const Datum> operands) override {
    ir::Instruction instruction{Kind::kSpecial, operands[0].type, {}, function};
    for (const Datum& operand : operands) instruction.operands.push_back(Use(operand));
    return Append(std::move(instruction));
  }

  void RecordAllocation(Storage& storage, const Datum& count) override {
    storage.pointer = Append({Kind::kAllocate, {storage.dtype}, {Use(count)}});
  }

  Id RecordIf(const Datum& condition, const Body& body) override {
    const Id test = Use(condition);
    return Append({.kind = Kind::kIf, .operands = {test}, .blocks = {Within(false, body), {}}}).id;
  }

  void RecordElse(std::span<const Id> branches, const Body& body) override {
    if (branches.empty()) return body();
    const Id branch = branches[0];
    if (Top().empty() || Top().back() != branch)
      Refuse("Else and ElseIf must follow their If at once");
    Top().pop_back();
    ir::Block otherwise = Within(false, [&] {
      Top() = Code()[branch].blocks[1];
      RecordElse(branches.subspan(1), body);
    });
    Code()[branch].blocks[1] = std::move(otherwise);
    Top().push_back(branch);
  }

  void Allocate(Storage& storage, Fill fill, std::span<const std::byte> initial) override {
    storage.pointer = Append({Kind::kAllocate, {storage.dtype}, {}, storage.count});
    if (fill == Fill::kNone) return;
    std::vector<Id> operands = {storage.pointer.id};
    if (!initial.empty()) operands.push_back(UseGlobal(AddGlobal(storage, true, initial)));
    Append({Kind::kFill, {}, operands, storage.count});
  }

  void AllocateGlobal(Storage& storage, std::span<const std::byte> initial) override {
    storage.global = AddGlobal(storage, false, initial);
    storage.pointer.bits = kernel_scope_;
  }

  Datum Load(const Access& access, int lanes) override {
    const Storage& storage = *access.storage;
    const Type type{storage.dtype, lanes};
    if (storage.in_memory && lanes == 1 && access.offset.known() && access.count.known() &&
        access.offset.bits < static_cast<uint64_t>(storage.count)) {
      return ReadLanes(storage.data + access.offset.bits * ElementSize(storage.dtype), type, 1,
                       access.count.integer());
    }
    return Append({Kind::kLoad,
                   type,
                   {Use(access.storage), Use(access.offset), Use(access.count)},
                   access.stride});
  }

  void Store(const Access& access, const Datum& datum) override {
    if (access.storage->in_memory) {
      Refuse(
          "the kernel writes to '{}', which is a constant since it was made outside or borrows "
          "memory; make it a parameter, or Allocate it",
          access.storage->name);
    }
    Append({Kind::kStore,
            {},
            {Use(access.storage), Use(access.offset), Use(access.count), Use(datum)},
            access.stride});
  }

  void Prefetch(const Access& access) override {
    Append({Kind::kPrefetch, {}, {Use(access.storage), Use(access.offset)}});
  }

  void Enforce(const Datum& holds, const Datum& shown, Complaint complaint) override {
    // Anywhere else, it might never be reached.
    if (holds.known() && Here().scope == kernel_scope_)
      Refuse("{}", complaint.With(shown.known() ? shown.integer() : 0));
    Append({Kind::kCheck, {}, {Use(holds), Use(shown)}, AddComplaint(std::move(complaint))});
  }

  void Loop(const LoopSpec& loop, const std::function<void(const Datum&)>& body) override {
    const Id id = Code().Add({.kind = loop.parallel ? Kind::kParallelFor : Kind::kFor,
                              .operands = {Use(loop.begin), Use(loop.end)},
                              .number = loop.step,
                              .unroll = loop.unroll,
                              .independent = loop.independent});
    ir::Block block = Within(true, [&] {
      const Override scope(parallel_scope_, loop.parallel ? Here().scope : parallel_scope_);
      body({{}, id, Here().scope});
    });
    Code()[id].blocks = {std::move(block)};
    Top().push_back(id);
  }

  void While(const std::function<Datum()>& condition, const Body& body) override {
    Id test = 0;
    ir::Block before = Within(true, [&] { test = Use(condition()); });
    Append({.kind = Kind::kWhile,
            .operands = {test},
            .blocks = {std::move(before), Within(true, body)}});
  }

  Scalar Call(const std::shared_ptr<const FunctionBody>& function,
              const std::vector<Value>& arguments) override {
    Instance& instance = Instantiate(function, arguments);
    if (!instance.complete) module_.recursive = instance.called_early = true;
    std::vector<Value> arrays = arguments;
    if (instance.result) arrays.push_back(value::Allocate(*instance.result, {}, Fill::kNone));
    ir::Instruction call{.kind = Kind::kCall, .number = instance.function};
    for (const Value& array : arrays) {
      call.operands.push_back(Use(ValueAccess::StorageOf(array)));
      call.operands.push_back(Use(ValueAccess::OffsetOf(array)));
    }
    Append(std::move(call));
    return instance.result ? Scalar(arrays.back()) : Scalar();
  }

  Value AddParameter(const Parameter& parameter) {
    if (frame_.function != 0) Refuse("only the kernel itself can be given a parameter");
    module_.parameters.push_back(parameter);
    return NewParameter(parameter);
  }

  Program Finish(const std::vector<Value>& results) {
    if (Here().scope != kernel_scope_)
      Refuse("a kernel can't be finished within a loop, a branch or a function");
    for (const Value& result : results) {
      module_.results.push_back({fmt::format("result{}", module_.results.size()), result.Type(),
                                 result.GetLayout().shape()});
      if (!BuildInPlace(result)) NewParameter(module_.results.back()).Assign(result);
    }
    Code().body = std::move(Top());
    auto module = std::make_shared<ir::Module>(std::move(module_));
    Start();
    ir::RunPasses(*module);
    return Program(std::move(module));
  }

 private:
  struct OpenBlock {
    ScopeId scope = NewScope();
    bool loop = false;
    ir::Block block;
  };

  // The function that is being recorded.
  struct Frame {
    int64_t function = 0;
    int depth = 0;
    std::vector<OpenBlock> open = {{}};
    std::map<int64_t, Id> globals;
  };

  // A named function, for arguments of one kind.
  struct Instance {
    int64_t function = 0;
    std::optional<DType> result;
    bool complete = false;
    bool called_early = false;
  };

  void Start() {
    module_ = {.name = options().name,
               .vector_bytes = options().vector_bytes,
               .functions = {{options().name}}};
    frame_ = {};
    kernel_scope_ = Here().scope;
    globals.clear();
    constants_.clear();
    instances_.clear();
  }

  ir::Function& Code() { return module_.functions[frame_.function]; }
  ir::Block& Top() { return frame_.open.back().block; }

  Datum Append(ir::Instruction instruction) {
    const Type type = instruction.type;
    Top().push_back(Code().Add(std::move(instruction)));
    return {type, Top().back(), Here().scope};
  }

  ir::Block Within(bool loop, const Body& body) {
    constexpr size_t kMostNesting = 256;
    if (frame_.open.size() > kMostNesting)
      Refuse("loops and branches nest more than {} deep", kMostNesting);
    frame_.open.push_back({.loop = loop});
    try {
      body();
    } catch (...) {
      frame_.open.pop_back();
      throw;
    }
    ir::Block block = std::move(Top());
    frame_.open.pop_back();
    return block;
  }

  ptrdiff_t DepthOf(ScopeId scope) const {
    const auto found = std::ranges::find(frame_.open, scope, &OpenBlock::scope);
    if (found == frame_.open.end()) {
      Refuse(
          "a Scalar or a Value is used outside the loop, branch, function or context that made "
          "it; make it earlier and assign to it, or pass it as an argument");
    }
    return found - frame_.open.begin();
  }

  Id Use(const Datum& datum) {
    if (!datum.known()) DepthOf(datum.bits);
    return Code().Intern(datum);
  }

  Id Use(const std::shared_ptr<Storage>& storage) {
    if (storage->in_memory) {
      const auto [entry, is_new] = constants_.try_emplace(storage);
      const auto bytes = static_cast<size_t>(storage->count * ElementSize(storage->dtype));
      if (is_new) entry->second = AddGlobal(*storage, true, {storage->data, bytes});
      return UseGlobal(entry->second);
    }
    if (!storage->global) return Use(storage->pointer);
    if (storage->pointer.bits != kernel_scope_)
      Refuse("'{}' belongs to another kernel", storage->name);
    return UseGlobal(*storage->global);
  }

  Id UseGlobal(int64_t global) {
    const auto [entry, is_new] = frame_.globals.try_emplace(global);
    if (is_new)
      entry->second = Code().Add({Kind::kGlobal, {module_.globals[global].dtype}, {}, global});
    return entry->second;
  }

  int64_t AddGlobal(const Storage& storage, bool constant, std::span<const std::byte> initial) {
    module_.globals.push_back(
        {storage.name, storage.dtype, storage.count, constant, {initial.begin(), initial.end()}});
    return std::ssize(module_.globals) - 1;
  }

  int64_t AddComplaint(Complaint complaint) {
    module_.complaints.push_back(std::move(complaint));
    return std::ssize(module_.complaints) - 1;
  }

  Id Declare(Cell& cell, Home home) {
    const ptrdiff_t depth = DepthOf(home.scope);
    if (cell.variable < 0) {
      cell.variable = Code().Add({Kind::kVariable, cell.datum.type, {Use(cell.datum)}});
      frame_.open[depth].block.push_back(cell.variable);
    }
    return cell.variable;
  }

  Value NewParameter(const Parameter& parameter) {
    const auto storage = DescribeStorage(parameter.name, parameter.dtype, parameter.layout);
    const Id id =
        Code().Add({Kind::kParameter, {storage->dtype}, {}, std::ssize(Code().parameters)});
    Code().parameters.push_back(id);
    storage->pointer = {{}, id, frame_.open[0].scope};
    storage->may_alias = frame_.function != 0;
    return ValueAccess::Make(storage, parameter.dtype, parameter.layout);
  }

  // A result that is a whole local array is built in the caller's memory, and not copied there.
  bool BuildInPlace(const Value& result) {
    const Id id = Use(ValueAccess::StorageOf(result));
    ir::Instruction& array = Code()[id];
    const Datum& offset = ValueAccess::OffsetOf(result);
    if (array.kind != Kind::kAllocate || !offset.known() || offset.bits != 0 ||
        !result.GetLayout().IsRowMajor() ||
        array.number != result.Size() * (result.IsComplex() ? 2 : 1)) {
      return false;
    }
    array.kind = Kind::kParameter;
    array.number = std::ssize(Code().parameters);
    Code().parameters.push_back(id);
    std::erase(Top(), id);
    return true;
  }

  static bool IsReadOnly(const Value& array) {
    const Storage& storage = *ValueAccess::StorageOf(array);
    return storage.read_only || storage.in_memory;
  }

  Instance& Instantiate(const std::shared_ptr<const FunctionBody>& function,
                        const std::vector<Value>& arguments) {
    std::string signature;
    for (const Value& array : arguments) {
      signature += fmt::format("{:?} {} [{}] [{}] {};", array.Name(), DTypeName(array.Type()),
                               fmt::join(array.GetLayout().shape(), " "),
                               fmt::join(array.GetLayout().strides(), " "), IsReadOnly(array));
    }
    const auto [entry, is_new] = instances_.try_emplace(
        {function, signature}, Instance{std::ssize(module_.functions), function->result});
    Instance& instance = entry->second;
    if (!is_new) return instance;
    if (frame_.depth == kMaxCallDepth) Refuse("{}", TooDeep(function->name).before);
    module_.functions.push_back(
        {.name = function->name, .too_deep = AddComplaint(TooDeep(function->name))});
    const Override frame(frame_, Frame{instance.function, frame_.depth + 1});
    std::vector<Value> parameters;
    for (const Value& array : arguments) {
      parameters.push_back(NewParameter({array.Name(), array.Type(), array.GetLayout()}));
      ValueAccess::StorageOf(parameters.back())->read_only = IsReadOnly(array);
    }
    if (const std::optional<Scalar> result = RunBody(*function, parameters)) {
      if (instance.called_early && !instance.result) {
        Refuse("the function '{}' is recursive, so declare the type of its result", function->name);
      }
      instance.result = result->Type();
      NewParameter({"result", result->Type()})() = *result;
    }
    Code().body = std::move(Top());
    instance.complete = true;
    return instance;
  }

  ir::Module module_;
  Frame frame_;
  ScopeId kernel_scope_ = 0;
  std::map<std::shared_ptr<Storage>, int64_t> constants_;
  std::map<std::pair<std::shared_ptr<const FunctionBody>, std::string>, Instance> instances_;
};

}  // namespace
}  // namespace internal

EmitContext::EmitContext(ContextOptions options)
    : Context(std::make_unique<internal::Recorder>(std::move(options))) {}

Value EmitContext::AddParameter(const Parameter& parameter) {
  return static_cast<internal::Recorder&>(semantics()).AddParameter(parameter);
}

Program EmitContext::Finish(const std::vector<Value>& results) {
  const ContextGuard guard(*this);
  return static_cast<internal::Recorder&>(semantics()).Finish(results);
}

}  // namespace einloom::value
