#include "engine/ops/body/builtins.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numbers>

#include "engine/ops/body/arithmetic.h"
#include "engine/ops/body/containers.h"
#include "engine/value/operators.h"

namespace einloom::ops::body {
namespace {

using value::Scalar;
using In = const Scalar&;
using UnaryFunction = Scalar (*)(In);
using Functions = std::map<std::string_view, UnaryFunction>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Exact for powers of the base, which is what bodies round to integers.
Scalar LogInBase(In x, double base, double log_of_base) {
  const Scalar rough = Log(x) / log_of_base;
  return Select(Pow(base, Round(rough)) == x, Round(rough), rough);
}

Scalar Hypot(In a, In b) { return Abs(Complex(a, b)); }

Scalar CopySign(In a, In b) { return Select(BitCast(b, DType::kInt64) < 0, -Abs(a), Abs(a)); }

// Like Python's, they all work in float64.
// clang-format off
const Functions& RealFunctions() {
  static const Functions kFunctions = {
      {"float", [](In x) { return x; }},      {"fabs", [](In x) { return Abs(x); }},
      {"sqrt", [](In x) { return Sqrt(x); }}, {"exp", [](In x) { return Exp(x); }},
      {"log", [](In x) { return Log(x); }},   {"tanh", [](In x) { return Tanh(x); }},
      {"erf", [](In x) { return Erf(x); }},   {"sin", [](In x) { return Sin(x); }},
      {"cos", [](In x) { return Cos(x); }},   {"tan", [](In x) { return Sin(x) / Cos(x); }},
      {"log2", [](In x) { return LogInBase(x, 2, std::numbers::ln2); }},
      {"log10", [](In x) { return LogInBase(x, 10, std::numbers::ln10); }}};
  return kFunctions;
}

const Functions& Predicates() {
  static const Functions kFunctions = {
      {"isnan", [](In x) { return !(x <= kInfinity); }},
      {"isinf", [](In x) { return Abs(x) == kInfinity; }},
      {"isfinite", [](In x) { return Abs(x) < kInfinity; }}};
  return kFunctions;
}

const Functions& Roundings() {
  static const Functions kFunctions = {
      {"int", [](In x) { return x; }},          {"trunc", [](In x) { return x; }},
      {"floor", [](In x) { return Floor(x); }}, {"ceil", [](In x) { return Ceil(x); }},
      {"round", [](In x) { return Round(x); }}};
  return kFunctions;
}
// clang-format on

Num AsFloat(Stage& stage, const Object& object) {
  const Num number = AsNumber(stage, object);
  if (IsComplex(number.type.dtype)) stage.Fail("a real number is needed here; take .real or abs()");
  return Convert(stage, number, kPythonFloat);
}

Num RoundToInteger(Stage& stage, UnaryFunction round, const Object& object) {
  const Num number = AsNumber(stage, object);
  if (number.type.kind() <= DTypeKind::kInteger) return Convert(stage, number, kPythonInt);
  const Num whole = stage.Apply(kPythonFloat, round, AsFloat(stage, number));
  stage.Require(stage.Apply(
                    kPythonBool, [](In x) { return x >= -0x1p63 && x < 0x1p63; }, whole),
                "NaN, an infinity or a number of over 63 bits can't become an integer");
  return Convert(stage, whole, kPythonInt);
}

Num OfTwoReals(Stage& stage, std::string_view name, std::span<const Object> arguments) {
  const Num a = AsFloat(stage, arguments[0]);
  const Num b = AsFloat(stage, arguments[1]);
  if (name == "pow") return Binary(stage, "**", a, b);
  if (name == "log")
    return stage.Apply(kPythonFloat, [](In x, In base) { return Log(x) / Log(base); }, a, b);
  return stage.Apply(kPythonFloat, name == "hypot" ? &Hypot : &CopySign, a, b);
}

// As in Python, the first of equals stays, and so does a NaN that comes first.
Num Extreme(Stage& stage, bool greatest, const Num& best, const Num& other) {
  return Choose(stage, Compare(stage, greatest ? ">" : "<", other, best), other, best);
}

Object ExtremeOf(Stage& stage, std::string_view name, const Stream& items) {
  Cell* best = stage.NewCell(Known(false));  // Which gives way to every other type.
  Cell* seen = stage.NewCell(Known(false));
  items([&](const Object& item) {
    Num number = AsNumber(stage, item);
    const auto better = [&] {
      return Extreme(stage, name == "max", std::get<Num>(best->value), number);
    };
    stage.Write(best, Either(stage, std::get<Num>(seen->value), better, [&] { return number; }));
    stage.Write(seen, Known(true));
  });
  stage.Require(std::get<Num>(seen->value), fmt::format("{}() was given no items", name));
  return best->value;
}

// By exchanges of neighbours, which are the same whatever the items are.
List* Sorted(Stage& stage, const Object& object) {
  std::vector<Object> items = ItemsOf(stage, *Collect(stage, StreamOf(stage, object)));
  for (size_t end = 1; end < items.size(); ++end) {
    stage.Spend(static_cast<int64_t>(end));
    for (size_t i = end; i > 0; --i) {
      const Num a = AsNumber(stage, items[i - 1]);
      const Num b = AsNumber(stage, items[i]);
      const Num exchange = Compare(stage, "<", b, a);
      items[i - 1] = Choose(stage, exchange, b, a);
      items[i] = Choose(stage, exchange, a, b);
    }
  }
  return stage.NewList(std::move(items));
}

Num Count(Stage& stage, const Object& container, const Object& wanted) {
  const Stream items = StreamOf(stage, container);
  const auto matches = [&](const Visitor& visit) {
    items([&](const Object& item) { visit(Truth(stage, Equal(stage, item, wanted))); });
  };
  return std::get<Num>(Reduce(stage, "sum", matches, {}));
}

Num IndexOf(Stage& stage, const List& list, const Object& wanted) {
  const std::vector<Object> items = ItemsOf(stage, list);
  Num found = Int(-1);
  for (int64_t i = std::ssize(items) - 1; i >= 0; --i)
    found = Choose(stage, Truth(stage, Equal(stage, items[i], wanted)), Int(i), found);
  stage.Require(Compare(stage, ">=", found, Int(0)), "the item is not in the list");
  return found;
}

Object ChangeList(Stage& stage, List* list, std::string_view name,
                  std::span<const Object> arguments) {
  const int64_t size = std::ssize(list->items);
  if (name == "append") return stage.Splice(list, size, 0, {arguments[0]}), None();
  if (name == "extend") {
    stage.Splice(list, size, 0, ItemsOf(stage, *Collect(stage, StreamOf(stage, arguments[0]))));
    return None();
  }
  const int64_t given =
      arguments.empty() ? -1 : AsKnownInteger(stage, arguments[0], "a place in a list");
  const int64_t position = std::clamp<int64_t>(given < 0 ? given + size : given, 0, size);
  if (name == "insert") return stage.Splice(list, position, 0, {arguments[1]}), None();
  Object item = GetItem(stage, list, std::array<Object, 1>{Int(given)});
  stage.Splice(list, position, 1, {});
  return item;
}

}  // namespace

bool IsReduction(std::string_view name, size_t arguments) {
  if (name == "min" || name == "max") return arguments == 1;
  return name == "sum" || name == "prod" || name == "all" || name == "any";
}

Object Reduce(Stage& stage, std::string_view name, const Stream& items,
              std::span<const Object> others) {
  if (name == "min" || name == "max") return ExtremeOf(stage, name, items);
  const bool logical = name == "all" || name == "any";
  Num start = logical ? Known(name == "all") : Int(name == "prod" ? 1 : 0);
  if (!others.empty()) start = AsNumber(stage, others[0]);
  const char* op = name == "all" ? "&" : name == "any" ? "|" : name == "sum" ? "+" : "*";
  Cell* total = stage.NewCell(start);
  items([&](const Object& item) {
    const Num term = logical ? TruthOf(stage, item) : AsNumber(stage, item);
    stage.Write(total, Binary(stage, op, std::get<Num>(total->value), term));
  });
  return total->value;
}

Object CallBuiltin(Stage& stage, std::string_view name, std::span<const Object> arguments) {
  if (name == "range") return Range(stage, arguments);
  if (name == "zip") return Zip(stage, arguments);
  if (name == "enumerate") return Enumerate(stage, arguments);
  if (name == "list" || name == "tuple")
    return arguments.empty() ? stage.NewList({}) : Collect(stage, StreamOf(stage, arguments[0]));
  if (arguments.empty()) stage.Fail("{}() needs an argument in a body", name);
  const Object& first = arguments[0];
  if (name == "reversed") return Reversed(stage, first);
  if (name == "sorted") return Sorted(stage, first);
  if (name == "len") {
    // This doesn't use up an iterator, which `air` measures for enumerate(start=) and the like.
    const auto* sequence = std::get_if<SequencePointer>(&first);
    return (sequence != nullptr ? *sequence : SequenceOf(stage, first))->length;
  }
  if (name == "bool") return TruthOf(stage, first);
  if (name == "min" || name == "max") {
    Num best = AsNumber(stage, first);
    for (const Object& other : arguments.subspan(1))
      best = Extreme(stage, name == "max", best, AsNumber(stage, other));
    return best;
  }
  if (name == "abs") {
    const Num number = AsNumber(stage, first);
    return stage.Apply(
        {RealPartOf(number.type.dtype), number.type.weak}, [](In x) { return Abs(x); }, number);
  }
  if (name == "divmod") {
    const Num a = AsNumber(stage, first);
    const Num b = AsNumber(stage, arguments[1]);
    return stage.NewList({Binary(stage, "//", a, b), Binary(stage, "%", a, b)});
  }
  if (arguments.size() == 2 &&
      (name == "pow" || name == "log" || name == "hypot" || name == "copysign"))
    return OfTwoReals(stage, name, arguments);
  if (arguments.size() == 1) {
    if (Roundings().contains(name)) return RoundToInteger(stage, Roundings().at(name), first);
    if (Predicates().contains(name))
      return stage.Apply(kPythonBool, Predicates().at(name), AsFloat(stage, first));
    if (RealFunctions().contains(name))
      return stage.Apply(kPythonFloat, RealFunctions().at(name), AsFloat(stage, first));
  }
  stage.Fail("a body can't call {}() with {} arguments", name, arguments.size());
}

Object CallMethod(Stage& stage, const Object& object, std::string_view name,
                  std::span<const Object> arguments) {
  const auto* array = std::get_if<std::shared_ptr<const Array>>(&object);
  if (array != nullptr && name == "reshape") return Reshape(stage, **array, arguments);
  if (const auto* list = std::get_if<List*>(&object)) {
    if (name == "copy") return stage.NewList(ItemsOf(stage, **list));
    if (name == "count") return Count(stage, object, arguments[0]);
    if (name == "index") return IndexOf(stage, **list, arguments[0]);
    if (name == "append" || name == "extend" || name == "insert" || name == "pop")
      return ChangeList(stage, *list, name, arguments);
  }
  stage.Fail("{} has no method '{}' in a body", Describe(object), name);
}

Num Contains(Stage& stage, const Object& container, const Object& wanted) {
  return Truth(stage, Count(stage, container, wanted));
}

}  // namespace einloom::ops::body
