#include "engine/ops/arrays/variable.h"

#include <memory>

#include "engine/ops/arrays/elementwise.h"
#include "engine/ops/body/containers.h"
#include "engine/ops/body/sequences.h"

namespace einloom::ops::arrays {
namespace {

constexpr int kMostNesting = 32;

Object ObjectIn(Builder& builder, const Operand& value, body::Cell* memory) {
  if (value.number) return *value.number;
  return std::make_shared<const Variable>(builder, value, memory);
}

// NOLINTNEXTLINE(misc-no-recursion): kMostNesting bounds it.
Operand NestedOperand(Builder& builder, const Object& object, int depth) {
  body::Stage& stage = builder.stage;
  if (const Variable* variable = VariableOf(object)) return variable->Read();
  if (const auto* number = std::get_if<Num>(&object)) {
    if (!number->known()) stage.FailUnknown("this number");
    return *number;
  }
  if (!std::holds_alternative<body::List*>(object) &&
      !std::holds_alternative<body::SequencePointer>(object))
    stage.Fail("an array or a number is needed here, not {}", body::Describe(object));
  if (depth == kMostNesting) stage.Fail("lists nest more than {} deep", kMostNesting);
  Operands items;
  for (const Object& item : ItemsOrSelf(builder, object))
    items.push_back(NestedOperand(builder, item, depth + 1));
  // Within a list, a Python number counts with its full type.
  Operands strong = items;
  for (Operand& item : strong) item.weak = false;
  return builder.Stack(items, items.empty() ? DType::kFloat64 : CommonType(strong));
}

}  // namespace

Variable::Variable(Builder& builder, const Operand& value, body::Cell* memory)
    : builder_(builder), value_(builder.stage.NewCell(body::Int(Keep(value)))), memory_(memory) {}

int64_t Variable::Keep(const Operand& value) const {
  builder_.values.push_back(value);
  return std::ssize(builder_.values) - 1;
}

int64_t Variable::PlaceIn(const body::Cell& cell) const {
  return body::AsKnownInteger(builder_.stage, cell.value, "which array this is");
}

const Operand& Variable::Read() const {
  const int64_t place = PlaceIn(*value_);
  if (memory_ != nullptr && place < PlaceIn(*memory_)) {
    builder_.stage.Fail(
        "this array shares its memory with one that has been changed in place since; make one of "
        "them with copy()");
  }
  return builder_.values[place];
}

void Variable::Write(const Operand& value) const {
  if (memory_ == nullptr)
    builder_.stage.Fail("an argument is read-only, and so are its views; change a copy() of it");
  const Num place = body::Int(Keep(value));
  builder_.stage.Write(value_, place);
  builder_.stage.Write(memory_, place);
}

std::string Variable::Describe() const { return arrays::Describe(Read()); }

Num Variable::Number() const { return builder_.Settle(Read()); }

Num Variable::Equals(const Object& other) const {
  if (VariableOf(other) == nullptr && !std::holds_alternative<Num>(other))
    return Read().weak ? body::Known(false) : Number();
  return builder_.Settle(Compare(builder_, "==", Read(), OperandOf(builder_, other)));
}

body::Sequence Variable::Items() const {
  const Operand& x = Read();
  if (x.rank() == 0) builder_.stage.Fail("{} has no items to go through", Describe());
  return {builder_.Settle(builder_.SizeOf(x, 0)), [self = *this](const Num& position) {
            Builder& builder = self.builder_;
            const Operand row = builder.Op("Gather", {self.Read(), OperandOf(builder, position)});
            return row.rank() == 0 ? NewObject(builder, row) : ObjectIn(builder, row, self.memory_);
          }};
}

const Variable* VariableOf(const Object& object) {
  return dynamic_cast<const Variable*>(body::WholeOf(object));
}

Object NewObject(Builder& builder, const Operand& value) {
  return ObjectIn(builder, value, builder.stage.NewCell(body::Int(0)));
}

Object ReadOnlyObject(Builder& builder, const Operand& value) {
  return ObjectIn(builder, value, nullptr);
}

Object ViewObject(Builder& builder, const Operand& value, const Object& source) {
  const Variable* variable = VariableOf(source);
  if (variable == nullptr) return NewObject(builder, value);
  return ObjectIn(builder, value, variable->memory());
}

Operand OperandOf(Builder& builder, const Object& object) {
  return NestedOperand(builder, object, 0);
}

Operand IntegerOf(Builder& builder, const Object& object) {
  const Operand x = OperandOf(builder, object);
  if (x.rank() > 0 || x.kind() > DTypeKind::kInteger)
    builder.stage.Fail("an integer is needed here, not {}", Describe(x));
  return builder.Cast(x, DType::kInt64);
}

std::vector<Object> ItemsOrSelf(Builder& builder, const Object& object) {
  body::Stage& stage = builder.stage;
  if (const auto* list = std::get_if<body::List*>(&object)) return ItemsOf(stage, **list);
  if (!std::holds_alternative<body::SequencePointer>(object)) return {object};
  return ItemsOf(stage, *body::Collect(stage, body::StreamOf(stage, object)));
}

}  // namespace einloom::ops::arrays
