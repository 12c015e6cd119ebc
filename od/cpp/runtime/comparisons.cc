// Comparisons and the functions built on them, in a logic with a third value for "unknown".
#include <algorithm>
#include <compare>
#include <optional>

#include "od/cpp/runtime/operations.h"

namespace einloom::od::rules {
namespace {

Truth TruthOfBool(bool holds) { return holds ? Truth::kTrue : Truth::kFalse; }
Value ValueOf(Truth truth) { return truth == Truth::kUndecided ? kUnknown : truth == Truth::kTrue; }

Truth Opposite(Truth truth) {
  return truth == Truth::kUndecided ? truth : TruthOfBool(truth == Truth::kFalse);
}

// `decisive` if any item gives it, and otherwise its opposite, if every item is known.
template <typename Test>
Truth Quantify(int64_t count, Truth decisive, Test test) {
  Truth outcome = Opposite(decisive);
  for (int64_t i = 0; i < count; ++i) {
    Charge(1);
    const Truth truth = test(i);
    if (truth == decisive) return truth;
    if (truth == Truth::kUndecided) outcome = truth;
  }
  return outcome;
}

int Deeper(int depth) {
  if (depth >= kMaxDepth)
    Fail(Join("a list holds itself, or nests more than ", kMaxDepth, " deep"));
  return depth + 1;
}

// Exact, although not every integer is a double.
std::partial_ordering CompareNumbers(Value a, Value b) {
  if (a.IsInteger() && b.IsInteger()) return a.integer <=> b.integer;
  if (b.IsInteger()) return 0 <=> CompareNumbers(b, a);
  if (!a.IsInteger()) return a.real <=> b.real;
  const auto rounded = static_cast<double>(a.integer);
  if (rounded != b.real) return rounded <=> b.real;
  if (b.real >= 0x1p63) return std::partial_ordering::less;
  return a.integer <=> static_cast<int64_t>(b.real);
}

bool IsText(Value value) { return value.kind == Kind::kString || value.kind == Kind::kName; }

std::strong_ordering CompareText(Value a, Value b) {
  Charge(std::min(a.length, b.length) / kBytesPerStep);
  return a.text() <=> b.text();
}

Truth Equality(Value a, Value b, int depth = 0) {
  if (a.IsNumber() && b.IsNumber()) return TruthOfBool(std::is_eq(CompareNumbers(a, b)));
  if (a.kind == Kind::kUnknown || b.kind == Kind::kUnknown) return Truth::kUndecided;
  if (IsText(a) && IsText(b) && std::is_eq(CompareText(a, b))) return Truth::kTrue;
  if (a.kind == Kind::kName || b.kind == Kind::kName) {
    const Value other = a.kind == Kind::kName ? b : a;
    return other.IsNumber() || IsText(other) ? Truth::kUndecided : Truth::kFalse;
  }
  if (a.IsList() && b.IsList()) {
    if (SizeOf(a) != SizeOf(b)) return Truth::kFalse;
    return Quantify(SizeOf(a), Truth::kFalse,
                    [&](int64_t i) { return Equality(ItemAt(a, i), ItemAt(b, i), Deeper(depth)); });
  }
  if (a.kind != b.kind || a.kind == Kind::kString) return Truth::kFalse;
  return TruthOfBool(a.kind == Kind::kTensor ? a.tensor == b.tensor : a.integer == b.integer);
}

// Empty if it is unknown.
std::optional<std::partial_ordering> Order(Value a, Value b, int depth = 0) {
  if (a.IsNumber() && b.IsNumber()) return CompareNumbers(a, b);
  if (a.IsSymbolic() || b.IsSymbolic()) {
    if (Equality(a, b) == Truth::kTrue) return std::partial_ordering::equivalent;
    return std::nullopt;
  }
  if (a.kind == Kind::kString && b.kind == Kind::kString) return CompareText(a, b);
  if (!a.IsList() || !b.IsList()) Fail(Join(Repr(a), " and ", Repr(b), " have no order"));
  for (int64_t i = 0; i < std::min(SizeOf(a), SizeOf(b)); ++i) {
    Charge(1);
    if (Equality(ItemAt(a, i), ItemAt(b, i)) == Truth::kTrue) continue;
    return Order(ItemAt(a, i), ItemAt(b, i), Deeper(depth));
  }
  return SizeOf(a) <=> SizeOf(b);
}

Truth Ordered(Args args, bool (*holds)(std::partial_ordering)) {
  const auto order = Order(args[0], args[1]);
  return order ? TruthOfBool(holds(*order)) : Truth::kUndecided;
}

Truth Membership(Value item, Value whole) {
  if (whole.kind == Kind::kUnknown) return Truth::kUndecided;
  if (whole.kind == Kind::kString) {
    if (item.kind == Kind::kUnknown) return Truth::kUndecided;
    if (item.kind != Kind::kString) FailType("a string to look for in a string", item);
    // The search may compare the item at every position.
    Charge(int64_t{whole.length / kBytesPerStep} * (1 + item.length / 64));
    return TruthOfBool(whole.text().find(item.text()) != std::string_view::npos);
  }
  const Value list = SequenceOf(whole);
  return Quantify(SizeOf(list), Truth::kTrue,
                  [&](int64_t i) { return Equality(item, ItemAt(list, i)); });
}

Truth Identity(Value a, Value b) {
  if (a.kind == Kind::kUnknown || b.kind == Kind::kUnknown) return Truth::kUndecided;
  if (a.kind != b.kind) return Truth::kFalse;
  if (a.kind == Kind::kRange) return TruthOfBool(a.range == b.range);
  return a.kind == Kind::kList ? TruthOfBool(a.list == b.list) : Equality(a, b);
}

// Remembers the operands, which are what an assertion most needs to show.
Value Compared(Args args, std::string_view symbol, Truth truth) {
  Run::Current().compared = {args[0], symbol, args[1]};
  return ValueOf(truth);
}

bool Known(Value value, int depth = 0) {
  if (value.kind != Kind::kList) return !value.IsSymbolic();
  return std::ranges::all_of(ItemsOf(value),
                             [&](Value item) { return Known(item, Deeper(depth)); });
}

Value QuantifyItems(Value value, Truth decisive) {
  if (value.kind == Kind::kUnknown) return kUnknown;
  const Value list = SequenceOf(value);
  return ValueOf(
      Quantify(SizeOf(list), decisive, [&](int64_t i) { return TruthOf(ItemAt(list, i)); }));
}

Value Extreme(Args args, bool (*is_better)(std::partial_ordering)) {
  if (args[0].kind == Kind::kUnknown) return kUnknown;
  const Args items = args.size() == 1 ? Args(ItemsOf(args[0])) : args;
  if (items.empty()) FailType("a list that isn't empty", args[0]);
  Value best = items[0];
  for (const Value item : items.subspan(1)) {
    const auto order = Order(item, best);
    if (!order) return kUnknown;
    if (is_better(*order)) best = item;
  }
  return best;
}

bool IsBelow(std::partial_ordering order) { return std::is_lt(order); }
bool IsAbove(std::partial_ordering order) { return std::is_gt(order); }
bool IsAtMost(std::partial_ordering order) { return std::is_lteq(order); }
bool IsAtLeast(std::partial_ordering order) { return std::is_gteq(order); }

}  // namespace

Truth TruthOf(Value value) {
  if (value.IsInteger()) return TruthOfBool(value.integer != 0);
  if (value.IsSymbolic()) return Truth::kUndecided;
  if (value.IsList()) return TruthOfBool(SizeOf(value) > 0);
  if (value.kind == Kind::kFloat) return TruthOfBool(value.real != 0);
  if (value.kind == Kind::kString) return TruthOfBool(value.length > 0);
  return TruthOfBool(value.kind != Kind::kNone);
}

Value Equal(Args args) { return Compared(args, "==", Equality(args[0], args[1])); }
Value NotEqual(Args args) { return Compared(args, "!=", Opposite(Equality(args[0], args[1]))); }
Value Less(Args args) { return Compared(args, "<", Ordered(args, IsBelow)); }
Value LessEqual(Args args) { return Compared(args, "<=", Ordered(args, IsAtMost)); }
Value Greater(Args args) { return Compared(args, ">", Ordered(args, IsAbove)); }
Value GreaterEqual(Args args) { return Compared(args, ">=", Ordered(args, IsAtLeast)); }
Value In(Args args) { return Compared(args, "in", Membership(args[0], args[1])); }
Value NotIn(Args args) { return Compared(args, "not in", Opposite(Membership(args[0], args[1]))); }
Value Is(Args args) { return Compared(args, "is", Identity(args[0], args[1])); }
Value IsNot(Args args) { return Compared(args, "is not", Opposite(Identity(args[0], args[1]))); }

Value Not(Args args) { return ValueOf(Opposite(TruthOf(args[0]))); }
Value ToBool(Args args) { return ValueOf(TruthOf(args.Or(0, false))); }
Value IsKnown(Args args) { return Known(args[0]); }
Value All(Args args) { return QuantifyItems(args[0], Truth::kFalse); }
Value Any(Args args) { return QuantifyItems(args[0], Truth::kTrue); }
Value Min(Args args) { return Extreme(args, IsBelow); }
Value Max(Args args) { return Extreme(args, IsAbove); }

// A merge sort of our own, so that its steps and its failures don't vary with the standard library.
Value Sorted(Args args) {
  const Value sorted = ToList({args[0]});
  if (sorted.IsSymbolic()) return kUnknown;
  Items& items = *sorted.list;
  Items& merged = NewList(SizeOf(sorted));
  for (size_t width = 1; width < items.size(); width *= 2) {
    Charge(SizeOf(sorted));
    merged.clear();
    while (merged.size() < items.size()) {
      size_t left = merged.size();
      const size_t middle = std::min(left + width, items.size());
      const size_t end = std::min(middle + width, items.size());
      for (size_t right = middle; merged.size() < end;) {
        Truth takes_right = TruthOfBool(left == middle);
        if (left < middle && right < end)
          takes_right = Ordered({items[right], items[left]}, IsBelow);
        if (takes_right == Truth::kUndecided) return kUnknown;
        merged.push_back(items[takes_right == Truth::kTrue ? right++ : left++]);
      }
    }
    items.swap(merged);
  }
  return sorted;
}

Value IndexOf(Args args) {
  if (args[0].kind == Kind::kUnknown) return kUnknown;
  if (!args[0].IsList()) FailType("a list", args[0]);
  for (int64_t i = 0; i < SizeOf(args[0]); ++i) {
    Charge(1);
    const Truth truth = Equality(ItemAt(args[0], i), args[1]);
    if (truth != Truth::kFalse) return truth == Truth::kTrue ? i : kUnknown;
  }
  Fail(Join(Repr(args[1]), " is not in the list"));
}

Value Count(Args args) {
  if (args[0].kind == Kind::kUnknown) return kUnknown;
  if (!args[0].IsList()) FailType("a list", args[0]);
  int64_t count = 0;
  for (const Value item : ItemsOf(args[0])) {
    const Truth truth = Equality(item, args[1]);
    if (truth == Truth::kUndecided) return kUnknown;
    if (truth == Truth::kTrue) ++count;
  }
  return count;
}

}  // namespace einloom::od::rules
