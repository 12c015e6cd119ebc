#include "engine/ops/body/builtins.h"

#include <algorithm>

#include "engine/ops/body/arithmetic.h"
#include "engine/ops/body/containers.h"
#include "engine/ops/body/local_arrays.h"
#include "engine/ops/body/math_functions.h"
#include "engine/ops/body/numpy_functions.h"
#include "engine/value/operators.h"

namespace einloom::ops::body {
namespace {

using value::Scalar;
using In = const Scalar&;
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
  total->is_sum = name == "sum";
  items([&](const Object& item) {
    const Num term = logical ? TruthOf(stage, item) : AsNumber(stage, item);
    stage.Write(total, stage.NoteType(op, Binary(stage, op, std::get<Num>(total->value), term)));
  });
  return total->value;
}

Object CallBuiltin(Stage& stage, std::string_view name, std::span<const Object> arguments) {
  if (constexpr std::string_view kNumpy = "np."; name.starts_with(kNumpy)) {
    name.remove_prefix(kNumpy.size());
    if (std::optional<Object> array = MakeArray(stage, name, arguments)) return *array;
    return CallNumpy(stage, name, arguments);
  }
  if (const std::optional<Num> result = CallOnIntegers(stage, name, arguments)) return *result;
  if (name == "reorder_sums") return ReorderSums(stage, arguments[0]);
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
    return stage.NewList(
        {stage.NoteType(nullptr, Binary(stage, "//", a, b)), Binary(stage, "%", a, b)});
  }
  if (std::optional<Object> result = CallOnFloats(stage, name, arguments)) return *result;
  stage.Fail("a body can't call {}() with {} arguments", name, arguments.size());
}

Object CallMethod(Stage& stage, const Object& object, std::string_view name,
                  std::span<const Object> arguments) {
  const auto* array = std::get_if<std::shared_ptr<const Array>>(&object);
  if (array != nullptr && name == "reshape") return Reshape(stage, **array, arguments);
  if (name == "astype" && std::holds_alternative<Num>(object))
    return Convert(stage, std::get<Num>(object), {AsElementType(stage, arguments[0]), false});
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
