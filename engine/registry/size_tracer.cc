#include "engine/registry/size_tracer.h"

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <string>

#include "od/cpp/runtime/control.h"
#include "od/cpp/runtime/operations.h"

namespace einloom::registry {
namespace {

namespace rules = od::rules;
using rules::Kind;
using rules::Operation;
using rules::Value;

constexpr char kMark = '#';

bool IsOpen(const Value& value) { return value.kind == Kind::kInt && value.length != 0; }

bool Is(Operation* operation, std::initializer_list<Operation*> some) {
  return std::ranges::count(some, operation) > 0;
}

bool AreIntegers(std::span<const Value> values) {
  return std::ranges::all_of(values, &Value::IsInteger);
}

// A range has no open sizes, so it counts as empty.
std::span<const Value> ItemsIn(const Value& value) {
  return value.kind == Kind::kList ? std::span<const Value>(*value.list) : std::span<const Value>();
}

}  // namespace

graph::Dim SizeTracer::DimOf(const Size& size) {
  if (size.IsFixed()) return size.example();
  return kMark + std::to_string(ValueOf(size).length - 1);
}

std::optional<Size> SizeTracer::SizeOf(const graph::Dim& dim) const {
  if (const auto* size = std::get_if<int64_t>(&dim)) return *size;
  const auto* name = std::get_if<std::string>(&dim);
  size_t index = open_.size();
  if (name != nullptr && name->starts_with(kMark))
    std::from_chars(name->data() + 1, name->data() + name->size(), index);
  return index < open_.size() ? std::optional(open_[index]) : std::nullopt;
}

Size SizeTracer::SizeOf(const Value& integer) const {
  return IsOpen(integer) ? open_[integer.length - 1] : Size(integer.integer);
}

Value SizeTracer::ValueOf(const Size& size) {
  Value value = size.example();
  if (size.IsFixed()) return value;
  const auto known = std::ranges::find_if(open_, [&](Size other) { return Same(size, other); });
  value.length = known - open_.begin() + 1;
  if (known == open_.end()) open_.push_back(size);
  return value;
}

void SizeTracer::Begin(const Value& arguments) {
  for (const auto& [position, elements] : elements_)
    elements_of_[ItemsIn(arguments)[position].tensor] = &elements;
}

void SizeTracer::Test(const Value& condition) const {
  if (IsOpen(condition)) static_cast<void>(SizeOf(condition) == 0);
}

void SizeTracer::Fix(const Value& value, int depth) const {
  if (IsOpen(value)) static_cast<void>(int64_t{SizeOf(value)});
  if (depth > rules::kMaxDepth) rules::Fail("lists nest too deep");
  rules::Charge(std::ssize(ItemsIn(value)));
  for (const Value& item : ItemsIn(value)) Fix(item, depth + 1);
}

// A shape, or one size, with names in place of what is open.
Value SizeTracer::Named(const Value& value) {
  if (value.kind == Kind::kList) {
    const Value copy = rules::Copy({value});
    for (Value& item : *copy.list) item = item.kind == Kind::kList ? item : Named(item);
    return copy;
  }
  if (!IsOpen(value) || SizeOf(value) < 0 || SizeOf(value).IsFixed()) return value;
  return rules::NewString(std::get<std::string>(DimOf(SizeOf(value))), Kind::kName);
}

bool SizeTracer::AreEqual(const Value& a, const Value& b, int depth) const {
  if (a.IsInteger() && b.IsInteger()) return SizeOf(a) == SizeOf(b);
  if (a.kind == Kind::kList && b.kind == Kind::kList && depth < rules::kMaxDepth) {
    return std::ranges::equal(*a.list, *b.list, [&](const Value& x, const Value& y) {
      rules::Charge(1);
      return AreEqual(x, y, depth + 1);
    });
  }
  if ((a.IsNumber() && b.IsNumber()) || (a.IsList() && b.IsList())) {
    Fix(a, 0);
    Fix(b, 0);
  }
  return rules::TruthOf(rules::Equal({a, b})) == rules::Truth::kTrue;
}

// The operands are integers, and the operation has succeeded on them.
std::optional<Size> SizeTracer::Compute(Operation* operation,
                                        std::span<const Value> operands) const {
  if (Is(operation, {rules::Sum, rules::Prod})) {
    Size total = operation == rules::Sum ? 0 : 1;
    for (const Value& item : operands)
      total = operation == rules::Sum ? total + SizeOf(item) : total * SizeOf(item);
    return total;
  }
  if (operands.empty()) return std::nullopt;
  const Size a = SizeOf(operands.front());
  const Size b = SizeOf(operands.back());
  if (Is(operation, {rules::Add, rules::AddTo})) return a + b;
  if (operation == rules::Subtract) return a - b;
  if (Is(operation, {rules::Multiply, rules::MultiplyBy})) return a * b;
  if (operation == rules::FloorDivide) return FloorDiv(a, b);
  if (operation == rules::Modulo) return a - FloorDiv(a, b) * b;
  if (operation == rules::Negate || (operation == rules::Abs && a < 0)) return -a;
  if (Is(operation, {rules::Abs, rules::Plus, rules::ToInt, rules::Floor, rules::Ceil})) return a;
  if (!Is(operation, {rules::Min, rules::Max})) return std::nullopt;
  Size best = a;
  for (const Value& item : operands.subspan(1))
    best = operation == rules::Min ? std::min(best, SizeOf(item)) : std::max(best, SizeOf(item));
  return best;
}

// Makes the comparisons that the operation makes. False if it is of another kind.
bool SizeTracer::Compare(Operation* operation, const Args& operands) const {
  if (Is(operation, {rules::Equal, rules::NotEqual, rules::Is, rules::IsNot})) {
    AreEqual(operands[0], operands[1]);
  } else if (Is(operation, {rules::Less, rules::GreaterEqual}) && AreIntegers(operands)) {
    static_cast<void>(SizeOf(operands[0]) < SizeOf(operands[1]));
  } else if (Is(operation, {rules::Greater, rules::LessEqual}) && AreIntegers(operands)) {
    static_cast<void>(SizeOf(operands[0]) > SizeOf(operands[1]));
  } else if (Is(operation, {rules::In, rules::NotIn}) && operands[1].kind == Kind::kList) {
    for (const Value& item : ItemsIn(operands[1])) AreEqual(operands[0], item);
  } else if (Is(operation, {rules::Count, rules::IndexOf}) && operands[0].kind == Kind::kList) {
    for (const Value& item : ItemsIn(operands[0])) AreEqual(operands[1], item);
  } else if (Is(operation, {rules::Not, rules::ToBool})) {
    for (const Value& operand : operands) Test(operand);
  } else if (Is(operation, {rules::All, rules::Any})) {
    for (const Value& item : ItemsIn(operands[0])) Test(item);
  } else {
    return false;
  }
  return true;
}

Value SizeTracer::Apply(Operation* operation, const Args& operands) {
  // The operand that it only moves about, if any. The others are positions and counts.
  std::optional<size_t> moved;
  if (Is(operation, {rules::Append, rules::SetOutShape})) moved = 1;
  if (Is(operation, {rules::Insert, rules::SetOutDim})) moved = 2;
  if (operation == rules::Store) moved = 0;
  if (Is(operation,
         {rules::SetOutBatchSize, rules::SetOutChannels, rules::SetOutHeight, rules::SetOutWidth}))
    moved = 1;
  const bool sets_result = moved && operands[0].kind == Kind::kContext;
  const bool on_lists =
      Is(operation,
         {rules::Index, rules::Slice, rules::Unpack, rules::Extend, rules::Pop, rules::Copy,
          rules::Len, rules::ToList, rules::Zip, rules::Enumerate, rules::Reversed, rules::Flatten,
          rules::GetBatchSize, rules::GetChannels, rules::GetHeight, rules::GetWidth}) ||
      (Is(operation, {rules::Add, rules::AddTo, rules::Multiply, rules::MultiplyBy}) &&
       std::ranges::any_of(operands, &Value::IsList));
  if (moved || on_lists) {
    std::vector<Value> given(operands.begin(), operands.end());
    for (size_t i = 0; i < given.size(); ++i) {
      if (i != moved && IsOpen(given[i])) Fix(given[i], 0);
      if (i == moved && sets_result) given[i] = Named(given[i]);
    }
    return operation(Args(given));
  }

  rules::Charge(std::ssize(open_) / 16);  // For finding the result among those.
  const Value result = operation(operands);
  if (Is(operation, {rules::GetShape, rules::GetOutShape, rules::GetValue})) {
    if (result.kind != Kind::kList) return result;
    const auto listed =
        elements_of_.find(operation == rules::GetValue ? operands[0].tensor : nullptr);
    for (size_t i = 0; Value & item : *result.list) {
      if (listed != elements_of_.end()) item = ValueOf((*listed->second)[i++]);
      if (item.kind != Kind::kName) continue;
      if (const std::optional<Size> size = SizeOf(graph::Dim(std::string(item.text()))))
        item = ValueOf(*size);
    }
    return result;
  }
  if (Is(operation, {rules::List, rules::IsKnown, rules::Message})) return result;

  const bool folds = Is(operation, {rules::Sum, rules::Prod});
  const bool takes_list =
      (folds || Is(operation, {rules::Min, rules::Max})) && operands.size() == 1;
  const std::span<const Value> numbers =
      takes_list ? ItemsIn(operands[0]) : std::span<const Value>(operands);
  if (AreIntegers(numbers) && std::ranges::any_of(numbers, IsOpen) && result.kind == Kind::kInt) {
    if (const std::optional<Size> size = Compute(operation, numbers)) return ValueOf(*size);
  }
  const rules::Comparison shown = rules::Run::Current().compared;
  if (!Compare(operation, operands)) {
    for (const Value& operand : operands) Fix(operand, 0);
  }
  rules::Run::Current().compared = shown;
  return result;
}

}  // namespace einloom::registry
