#include "engine/value/ir/builder.h"

#include <algorithm>

#include "engine/value/fold.h"

namespace einloom::value::ir {

Ids Within(const Function& function, Id id) {
  Ids ids;
  Walk(function, {id}, [&](Id each) { ids.insert(each); });
  return ids;
}

bool HasIndependentLoop(const Function& function, const Block& block) {
  bool found = false;
  Walk(function, block, [&](Id id) { found = found || function[id].independent; });
  return found;
}

std::optional<int64_t> KnownInteger(const Function& function, Id id) {
  const Datum datum = function.DatumOf(id);
  return datum.known() ? std::optional(datum.integer()) : std::nullopt;
}

std::optional<int64_t> KnownRounds(const Function& function, const Instruction& loop) {
  if (!IsFor(loop)) return std::nullopt;
  const std::optional<int64_t> begin = KnownInteger(function, loop.operands[0]);
  const std::optional<int64_t> end = KnownInteger(function, loop.operands[1]);
  if (!begin || !end) return std::nullopt;
  return static_cast<int64_t>(
      std::min<uint64_t>(internal::TripCount(*begin, *end, loop.number), INT64_MAX));
}

bool MayCopy(const Function& function, size_t instructions) {
  constexpr size_t kLargestCopy = 2000;
  constexpr size_t kLargestFunction = 40'000;  // With the copies that were tried and dropped.
  return instructions <= kLargestCopy && function.instructions.size() <= kLargestFunction;
}

Id Builder::Append(Instruction instruction) {
  return block_.emplace_back(function_.Add(std::move(instruction)));
}

Block Builder::Collect(const std::function<void()>& body) {
  Block outer = Take();
  body();
  return std::exchange(block_, std::move(outer));
}

Id Builder::Apply(Op op, std::initializer_list<Id> operands) {
  Type type = function_[std::data(operands)[operands.size() - 1]].type;
  if (op >= Op::kEqual && op <= Op::kLessEqual) type.dtype = DType::kBool;
  return Apply(op, type, operands);
}

Id Builder::Cast(Id operand, DType dtype) {
  return Apply(Op::kCast, {dtype, function_[operand].type.lanes}, {operand});
}

Id Builder::Apply(Op op, Type type, std::initializer_list<Id> operands) {
  std::vector<Datum> in;
  for (const Id operand : operands) in.push_back(function_.DatumOf(operand));
  if (const std::optional<Datum> folded = internal::Fold(op, type, in))
    return function_.Intern(*folded);
  return Append({.kind = Kind::kApply, .type = type, .operands = operands, .op = op});
}

void Builder::For(Instruction loop, const std::function<void(Id)>& body) {
  const Id id = function_.Add(std::move(loop));
  Block block = Collect([&] { body(id); });
  function_[id].blocks = {std::move(block)};
  Keep(id);
}

void Builder::If(Id condition, Block yes, Block no) {
  Append({.kind = Kind::kIf, .operands = {condition}, .blocks = {std::move(yes), std::move(no)}});
}

}  // namespace einloom::value::ir
