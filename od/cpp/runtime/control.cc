#include "od/cpp/runtime/control.h"

namespace einloom::od::rules {
namespace {

// Unwinding takes about as long as this many steps.
constexpr int64_t kStepsOfAnException = 1000;

Value Skip(Effects effects) {
  if (effects == Effects::kChanges) Stop();
  if (effects == Effects::kChecks) Defer();
  return kUnknown;
}

// After an unknown left side, the right side may still decide. But the left may be what guards it,
// as in `n > 2 and shape[2] == 1`, so its failure is not yet the rule's.
Value ShortCircuit(Value left, Lazy right, Effects effects, bool decisive) {
  const Truth truth = TruthOf(left);
  if (truth != Truth::kUndecided) return (truth == Truth::kTrue) == decisive ? left : right();
  if (effects == Effects::kChanges) Stop();
  try {
    // Only a bool decides the value as well as its truth: `n or 1` need not be 1.
    const Value value = right();
    return value.kind == Kind::kBool && (value.integer != 0) == decisive ? value : kUnknown;
  } catch (const RuleError&) {
    Defer();
  } catch (const Stopped&) {
    Defer();
  }
  Charge(kStepsOfAnException);
  return kUnknown;
}

}  // namespace

Value And(Value left, Lazy right, Effects effects) {
  return ShortCircuit(left, right, effects, false);
}

Value Or(Value left, Lazy right, Effects effects) {
  return ShortCircuit(left, right, effects, true);
}

Value Choose(Value condition, Lazy if_true, Lazy if_false, Effects effects) {
  const Truth truth = TruthOf(condition);
  if (truth == Truth::kUndecided) return Skip(effects);
  return truth == Truth::kTrue ? if_true() : if_false();
}

Value Collect(Value list, Value& item, Lazy filter, Lazy element, int64_t steps, Effects effects) {
  if (list.kind == Kind::kUnknown) return Skip(effects);
  list = SequenceOf(list);
  Items& items = NewList(0);
  for (int64_t i = 0; i < SizeOf(list); ++i) {
    Charge(steps);
    item = ItemAt(list, i);
    const Truth is_kept = TruthOf(filter());
    if (is_kept == Truth::kUndecided) return Skip(effects);
    if (is_kept == Truth::kTrue) items.push_back(element());
  }
  return items;
}

Value Flatten(Args args) {
  if (args[0].kind == Kind::kUnknown) return kUnknown;
  Items& items = NewList(0);
  for (const Value part : ItemsOf(args[0])) {
    if (part.kind == Kind::kUnknown) return kUnknown;
    Extend({items, part});
  }
  return items;
}

bool Decide(Value condition) {
  const Truth truth = TruthOf(condition);
  if (truth == Truth::kUndecided) Stop();
  return truth == Truth::kTrue;
}

bool Refutes(Value condition) {
  const Truth truth = TruthOf(condition);
  if (truth == Truth::kUndecided) Defer();
  if (truth == Truth::kFalse) Run::Current().refuted = {};
  return truth == Truth::kFalse;
}

bool RefutesComparison(Value condition) {
  if (!Refutes(condition)) return false;
  Run::Current().refuted = Run::Current().compared;
  return true;
}

void FailAssertion(Value message) {
  const auto& [left, symbol, right] = Run::Current().refuted;
  const std::string detail =
      symbol.empty() ? "" : Join(Repr(left), " ", symbol, " ", Repr(right), " is false");
  if (message.kind == Kind::kString) Fail(message.text(), detail);
  Fail(message.kind == Kind::kNone ? "an assertion failed" : Repr(message), detail);
}

Loop::Loop(Value list) : site_(Run::Current().frame->site()) {
  if (list.kind == Kind::kUnknown) Stop();
  list_ = SequenceOf(list);
}

bool Loop::Next(Value& item) {
  if (position_ >= SizeOf(list_)) return false;
  Run::Current().frame->At(site_);
  item = ItemAt(list_, position_++);
  return true;
}

}  // namespace einloom::od::rules
