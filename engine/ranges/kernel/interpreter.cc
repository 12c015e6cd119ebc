#include "engine/ranges/kernel/interpreter.h"

#include <algorithm>
#include <array>

#include "engine/ranges/scalar/special.h"

namespace einloom::ranges::kernel {
namespace {

using value::internal::Override;
using value::ir::Kind;

constexpr int kMostDepth = 128;  // It keeps the pass well within a thread's stack.
constexpr int kMostRecursion = 16;

}  // namespace

bool Interpreter::RunKernel() {
  std::vector<Register> arguments;
  for (size_t slot = module_.globals.size(); slot < state_.slots.size(); ++slot)
    arguments.push_back({static_cast<int>(slot)});
  state_.loads.resize(state_.slots.size());
  return Enter(module_.AsWritten(), arguments);
}

ValueId Interpreter::ValueOf(Id id) {
  const Instruction& instruction = At(id);
  ValueId& value = frame_->registers[id].value;
  if (instruction.kind != Kind::kConstant || value != kNoValue) return value;
  std::vector<Use> lanes;
  for (const uint64_t bits : instruction.lanes)
    lanes.push_back(values_.UseOf(values_.Constant(instruction.type.dtype, bits)));
  const bool uniform = std::ranges::count(lanes, lanes[0].id, &Use::id) == std::ssize(lanes);
  return value = uniform ? lanes[0].id : values_.OneOf(instruction.type.dtype, lanes);
}

ValueId Interpreter::Integer(int64_t number) {
  return values_.Constant(DType::kInt64, static_cast<uint64_t>(number));
}

Interpreter::Register Interpreter::ArrayOf(Id id) const {
  if (At(id).kind == Kind::kGlobal) return {static_cast<int>(At(id).number)};
  return frame_->registers[id];
}

ValueId Interpreter::OffsetIn(const Register& array, Id offset) {
  if (array.value == kNoValue) return ValueOf(offset);
  return values_.Apply(Op::kAdd, DType::kInt64, {{array.value, ValueOf(offset)}});
}

int Interpreter::NewSlot(const Slot& slot) {
  state_.slots.push_back(slot);
  state_.loads.resize(std::max(state_.loads.size(), state_.slots.size()));
  return static_cast<int>(state_.slots.size()) - 1;
}

bool Interpreter::Enter(const value::ir::Function& function,
                        const std::vector<Register>& arguments) {
  state_.work.Spend(std::ssize(function.instructions));
  Frame frame{function, std::vector<Register>(function.instructions.size()), frame_};
  for (size_t i = 0; i < arguments.size(); ++i)
    frame.registers[function.parameters[i]] = arguments[i];
  const Override current(frame_, &frame);
  return Run(function.body);
}

bool Interpreter::Run(const Block& block) {
  if (depth_ == kMostDepth) throw OutOfWork();
  const Override deeper(depth_, depth_ + 1);
  state_.work.Spend(1 + std::ssize(block));
  const size_t outer = state_.slots.size();
  const bool ends = std::ranges::all_of(block, [&](Id id) { return Execute(id); });
  state_.slots.resize(outer);
  return ends;
}

bool Interpreter::Execute(Id id) {
  const Instruction& instruction = At(id);
  const std::vector<Id>& in = instruction.operands;
  const DType dtype = instruction.type.dtype;
  Register& result = frame_->registers[id];
  switch (instruction.kind) {
    case Kind::kConstant:
    case Kind::kParameter:
    case Kind::kGlobal:
      break;
    case Kind::kApply: {
      std::array<ValueId, 3> operands{};
      std::ranges::transform(in, operands.begin(), [&](Id operand) { return ValueOf(operand); });
      result.value = values_.Apply(instruction.op, dtype, std::span(operands).first(in.size()));
      break;
    }
    case Kind::kShuffle:
      result.value = Shuffle(instruction);
      break;
    case Kind::kSpecial:
      result.value =
          values_.Share({-3, instruction.number, ValueOf(in[0])},
                        {dtype, scalar::OnSpecial(static_cast<value::Special>(instruction.number),
                                                  dtype, values_[ValueOf(in[0])].bounds)});
      break;
    case Kind::kVariable:
      result.slot = NewSlot({.dtype = dtype, .now = ValueOf(in[0])});
      break;
    case Kind::kGet:
      result.value = state_.slots[frame_->registers[in[0]].slot].now;
      break;
    case Kind::kSet:
      state_.slots[frame_->registers[in[0]].slot].now = ValueOf(in[1]);
      break;
    case Kind::kAllocate:
      result.slot = NewSlot({true, dtype, MostElementsOf(instruction)});
      break;
    case Kind::kFill:
      Fill(instruction);
      break;
    case Kind::kLoad:
      result.value = Load(instruction);
      break;
    case Kind::kPrefetch:
      break;
    case Kind::kStore:
      Store(instruction);
      break;
    case Kind::kCheck:
      return values_.Assume(ValueOf(in[0]), true);
    case Kind::kIf:
      return If(instruction);
    case Kind::kFor:
    case Kind::kParallelFor:
      return For(id);
    case Kind::kWhile:
      return While(instruction);
    case Kind::kCall:
      return Call(instruction);
  }
  return true;
}

int64_t Interpreter::MostElementsOf(const Instruction& allocation) {
  if (allocation.operands.empty()) return allocation.number;
  const double most = std::clamp(values_[ValueOf(allocation.operands[0])].bounds.hi, 1.0, 0x1p62);
  if (!FirstCells(static_cast<int64_t>(most)).IsModest()) throw OutOfWork();
  return static_cast<int64_t>(most);
}

ValueId Interpreter::Shuffle(const Instruction& shuffle) {
  const auto width = static_cast<uint64_t>(At(shuffle.operands[0]).type.lanes);
  const auto [least, most] = std::ranges::minmax(shuffle.lanes);
  std::vector<Use> picked;
  if (least < width) picked.push_back(values_.UseOf(ValueOf(shuffle.operands[0])));
  if (most >= width) picked.push_back(values_.UseOf(ValueOf(shuffle.operands[1])));
  // A number is the same in every lane. Any other shuffle is a new value, since lanes have moved.
  if (width == 1 && most == 0) return picked[0].id;
  return values_.OneOf(shuffle.type.dtype, std::move(picked));
}

Interpreter::Access Interpreter::AccessOf(const Instruction& instruction, int lanes) {
  const Register array = ArrayOf(instruction.operands[0]);
  const ValueId offset = OffsetIn(array, instruction.operands[1]);
  const Use count = values_.UseOf(ValueOf(instruction.operands[2]));
  std::optional<Region> region = values_.CellAt(offset);
  Access access{.slot = array.slot};
  if (region && lanes > 1) {
    const auto most = static_cast<int64_t>(std::clamp<double>(count.bounds.hi, 1, lanes));
    region->summands.push_back({.stride = instruction.number, .hi = most - 1});
  }
  const bool placed = region && region->IsModest();
  access.region = placed ? *region : FirstCells(state_.slots[array.slot].count);
  access.exact = placed && count.bounds.IsPoint() && count.bounds.lo > 0;
  if (!access.region.IsOneCell()) access.which = {offset, count.id, lanes, instruction.number};
  return access;
}

ValueId Interpreter::Load(const Instruction& load) {
  const Access access = AccessOf(load, load.type.lanes);
  ++state_.loads[access.slot];
  const ValueId value = state_.memory.Load(state_.slots[access.slot], access.region, access.which);
  const ValueId count = ValueOf(load.operands[2]);
  if (values_[count].bounds.lo >= load.type.lanes) return value;
  // The lanes past the count are 0.
  const std::vector<Use> lanes = {values_.UseOf(value), {.bounds = Point(0)}};
  return values_.Share({-2, value, count},
                       {.dtype = load.type.dtype, .bounds = JoinOf(lanes), .operands = lanes});
}

void Interpreter::Store(const Instruction& store) {
  const Access access = AccessOf(store, At(store.operands[3]).type.lanes);
  state_.memory.Add(state_.slots[access.slot],
                    {access.region, access.exact, values_.UseOf(ValueOf(store.operands[3]))});
}

// It follows the array's allocation, so it starts at the first cell.
void Interpreter::Fill(const Instruction& fill) {
  if (fill.number == 0) return;
  Slot& array = state_.slots[ArrayOf(fill.operands[0]).slot];
  if (fill.operands.size() == 1)
    return state_.memory.Add(array, {FirstCells(fill.number), true, {.bounds = Point(0)}});
  // The source is a constant, which has only the write that made it.
  const Slot& source = state_.slots[ArrayOf(fill.operands[1]).slot];
  for (const Write& write : state_.memory.Since(kNoWrite, source.now))
    state_.memory.Add(array, write);
}

bool Interpreter::If(const Instruction& branch) {
  const ValueId condition = ValueOf(branch.operands[0]);
  if (values_[condition].bounds.IsPoint())
    return Run(branch.blocks[values_[condition].bounds.lo != 0 ? 0 : 1]);
  state_.work.Spend(std::ssize(state_.slots));
  const ValueId inner = values_.next();
  const Values::Mark mark = values_.Here();
  const std::vector<Slot> before = state_.slots;
  std::array<std::vector<Slot>, 2> after;
  std::array<bool, 2> ends{};
  for (const int side : {0, 1}) {
    ends[side] = values_.Assume(condition, side == 0) && Run(branch.blocks[side]);
    values_.GoBack(mark);
    after[side] = std::exchange(state_.slots, before);
  }
  if (!ends[0] || !ends[1]) {
    state_.slots = after[ends[0] ? 0 : 1];
    return (ends[0] || ends[1]) && values_.Assume(condition, ends[0]);
  }
  for (size_t i = 0; i < before.size(); ++i) {
    Slot& slot = state_.slots[i];
    const int32_t yes = after[0][i].now;
    const int32_t no = after[1][i].now;
    if (yes == no) {
      slot.now = yes;
    } else if (slot.is_array) {
      ++state_.loads[i];
      state_.memory.Merge(slot, condition, yes, no, inner);
    } else {
      slot.now = values_.Apply(Op::kSelect, slot.dtype, {{condition, yes, no}});
    }
  }
  return true;
}

bool Interpreter::Call(const Instruction& call) {
  const value::ir::Function& callee = module_.functions[call.number];
  std::vector<Register> arguments;
  for (size_t i = 0; i < call.operands.size(); i += 2) {
    const Register array = ArrayOf(call.operands[i]);
    arguments.push_back({array.slot, OffsetIn(array, call.operands[i + 1])});
  }
  int active = 0;
  for (const Frame* frame = frame_; frame != nullptr; frame = frame->caller)
    active += &frame->function == &callee ? 1 : 0;
  if (active < (unrolls_ ? kMostRecursion : 1)) return Enter(callee, arguments);

  // Nothing is known of what the rest of a recursion may write.
  const auto spoil = [&](size_t slot) {
    Slot& array = state_.slots[slot];
    state_.memory.Add(array, {FirstCells(array.count), false, {.bounds = Anything(array.dtype)}});
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (callee.writes[i]) spoil(arguments[i].slot);
  }
  for (size_t i = 0; i < module_.globals.size(); ++i) {
    if (!module_.globals[i].constant) spoil(i);
  }
  return true;
}

}  // namespace einloom::ranges::kernel
