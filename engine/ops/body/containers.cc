#include "engine/ops/body/containers.h"

#include <algorithm>
#include <limits>

#include "engine/ops/body/arithmetic.h"
#include "engine/ops/body/lists.h"
#include "engine/ops/body/whole.h"
#include "engine/value/operators.h"

namespace einloom::ops::body {
namespace {

using value::Scalar;
using ArrayPointer = std::shared_ptr<const Array>;

// One that is out of bounds stays as it is, for the error to show.
Num FromStart(Stage& stage, const Num& index, const Num& size) {
  if (index.non_negative) return index;
  return stage.Apply(
      kPythonInt,
      [](const Scalar& i, const Scalar& n) { return Select(i < 0 && i >= -n, i + n, i); }, index,
      size);
}

size_t KnownPosition(const Stage& stage, const Num& index, const List& list) {
  const int64_t size = std::ssize(list.items);
  if (index.integer() < -size || index.integer() >= size)
    stage.Fail("index {} is out of range for a list of {}", index.integer(), size);
  return index.integer() < 0 ? index.integer() + size : index.integer();
}

Num CheckedPosition(Stage& stage, const Num& index, const List& list) {
  const int64_t size = std::ssize(list.items);
  Num position = FromStart(stage, index, Int(size));
  stage.Require(stage.Apply(
                    kPythonBool, [size](const Scalar& i) { return i >= 0 && i < size; }, position),
                fmt::format("an index is out of range for a list of {}", size));
  return position;
}

Object ItemOfList(Stage& stage, List& list, const Num& index) {
  if (index.known()) return ReadItem(stage, list.items[KnownPosition(stage, index, list)]);
  return ItemAnywhere(stage, list, CheckedPosition(stage, index, list));
}

void SetItemOfList(Stage& stage, List& list, const Num& index, const Object& item) {
  if (index.known()) return stage.Write(list.items[KnownPosition(stage, index, list)], item);
  if (!std::holds_alternative<Num>(item)) stage.FailUnknown("an index into this list");
  SetItemAnywhere(stage, list, CheckedPosition(stage, index, list), std::get<Num>(item));
}

// Adds the indices to `path`.
std::vector<Num> IndicesInto(Stage& stage, const Array& array, std::span<const Object> given,
                             std::vector<Subscript>& path) {
  std::vector<Object> objects(given.begin(), given.end());
  if (given.size() == 1 && std::holds_alternative<List*>(given[0]))
    objects = ItemsOf(stage, *std::get<List*>(given[0]));
  if (objects.size() > array.shape.size()) {
    stage.Fail("'{}' has shape {}, so it can't take {} indices", array.name,
               FormatShape(array.shape), objects.size());
  }
  std::vector<Num> indices;
  for (size_t axis = 0; axis < objects.size(); ++axis) {
    const Num& index = indices.emplace_back(
        FromStart(stage, AsInteger(stage, objects[axis]), SizeOf(stage, array, axis)));
    path.push_back({array.slot, axis, index.slot, index.distinct_in});
  }
  return indices;
}

value::Element ElementOf(const Machine& machine, int array, const std::vector<Num>& indices) {
  value::Index index;
  index.reserve(indices.size());
  for (const Num& number : indices) index.push_back(machine.Get(number));
  return machine.arrays[array](index);
}

Object ItemOfArray(Stage& stage, const Array& array, std::span<const Object> given) {
  auto view = std::make_shared<Array>(array);
  const std::vector<Num> indices = IndicesInto(stage, array, given, view->path);
  if (indices.size() == array.shape.size()) {
    Num element = stage.NewSlot({array.dtype, false});
    stage.Append([indices, from = array.slot, to = element.slot](Machine& machine) {
      machine.scalars[to].emplace(ElementOf(machine, from, indices));
    });
    if (array.writable) stage.NoteAccess({array.root, false, view->path});
    return element;
  }
  view->slot = stage.NewArraySlot();
  view->shape.erase(view->shape.begin(), view->shape.begin() + std::ssize(indices));
  stage.Append([indices, from = array.slot, to = view->slot](Machine& machine) {
    value::Value part = machine.arrays[from];
    for (const Num& index : indices) part = part.SliceAlong(0, machine.Get(index));
    machine.arrays[to] = part;
  });
  return view;
}

void SetElement(Stage& stage, const Array& array, std::span<const Object> given,
                const Object& item) {
  if (!array.writable)
    stage.Fail("'{}' is read-only; a body writes only its results and the arrays that it makes",
               array.name);
  std::vector<Subscript> path = array.path;
  const std::vector<Num> indices = IndicesInto(stage, array, given, path);
  if (indices.size() != array.shape.size()) {
    stage.Fail("'{}' has shape {}, so an assignment needs {} indices, not {}", array.name,
               FormatShape(array.shape), array.shape.size(), indices.size());
  }
  const Num number = ConvertToElement(stage, AsNumber(stage, item), array.dtype);
  stage.Append([indices, number, slot = array.slot](Machine& machine) {
    ElementOf(machine, slot, indices) = machine.Get(number);
  });
  stage.NoteAccess({array.root, true, std::move(path)});
}

List& AsIndexedList(const Stage& stage, const Object& container, size_t indices) {
  if (!std::holds_alternative<List*>(container))
    stage.Fail("{} can't be indexed", Describe(container));
  if (indices != 1) stage.Fail("a list takes one index, not {}", indices);
  return *std::get<List*>(container);
}

}  // namespace

std::string Describe(const Object& object) {
  if (const Whole* whole = WholeOf(object)) return whole->Describe();
  if (const auto* number = std::get_if<Num>(&object))
    return fmt::format("a number of type {}", DTypeName(number->type.dtype));
  if (const auto* array = std::get_if<ArrayPointer>(&object))
    return fmt::format("the array '{}' of shape {}", (*array)->name, FormatShape((*array)->shape));
  if (std::holds_alternative<List*>(object)) return "a list";
  if (std::holds_alternative<std::string>(object)) return "a string";
  if (std::holds_alternative<DType>(object)) return "an element type";
  return std::holds_alternative<None>(object) ? "None" : "a range or an iterator";
}

Num AsNumber(Stage& stage, const Object& object) {
  if (const Whole* whole = WholeOf(object)) return whole->Number();
  if (const auto* number = std::get_if<Num>(&object)) return *number;
  const auto* array = std::get_if<ArrayPointer>(&object);
  if (array != nullptr && (*array)->shape.empty())
    return std::get<Num>(ItemOfArray(stage, **array, {}));
  stage.Fail("a number is needed here, not {}{}", Describe(object),
             array != nullptr ? "; a body works on one element at a time" : "");
}

Num AsReal(Stage& stage, const Object& object) {
  Num number = AsNumber(stage, object);
  if (IsComplex(number.type.dtype)) stage.Fail("a real number is needed here; take .real or abs()");
  return number;
}

DType AsElementType(const Stage& stage, const Object& object) {
  if (!std::holds_alternative<DType>(object))
    stage.Fail("an element type such as np.float32 is needed here, not {}", Describe(object));
  return std::get<DType>(object);
}

Num AsInteger(Stage& stage, const Object& object) {
  Num number = AsNumber(stage, object);
  if (number.type.kind() > DTypeKind::kInteger)
    stage.Fail("an integer is needed here, not {}; use int() or //", Describe(number));
  if (number.type.dtype == DType::kUint64) {
    // Wrapping would make a huge index count from the end.
    static constexpr uint64_t kMost = std::numeric_limits<int64_t>::max();
    number = stage.Apply(number.type, [](const Scalar& x) { return Min(x, kMost); }, number);
  }
  return Convert(stage, number, kPythonInt);
}

int64_t AsKnownInteger(Stage& stage, const Object& object, std::string_view what) {
  const Num number = AsInteger(stage, object);
  if (!number.known()) stage.FailUnknown(what);
  return number.integer();
}

Num TruthOf(Stage& stage, const Object& object) {
  if (std::holds_alternative<None>(object)) return Known(false);
  if (std::holds_alternative<DType>(object)) return Known(true);
  if (const auto* text = std::get_if<std::string>(&object)) return Known(!text->empty());
  if (const auto* list = std::get_if<List*>(&object)) return Known(!(*list)->items.empty());
  if (const auto* sequence = std::get_if<std::shared_ptr<const Sequence>>(&object))
    return Truth(stage, (*sequence)->length);
  return Truth(stage, AsNumber(stage, object));
}

Num Equal(Stage& stage, const Object& a, const Object& b, int depth) {
  constexpr int kMostDepth = 64;
  if (depth > kMostDepth) stage.Fail("lists nest more than {} deep", kMostDepth);
  if (const Whole* whole = WholeOf(a)) return whole->Equals(b);
  if (const Whole* whole = WholeOf(b)) return whole->Equals(a);
  const auto numeric = [](const Object& object) {
    return std::holds_alternative<Num>(object) || std::holds_alternative<ArrayPointer>(object);
  };
  if (numeric(a) && numeric(b)) {
    const Num first = AsNumber(stage, a);
    return Compare(stage, "==", first, AsNumber(stage, b));
  }
  if (a.index() != b.index()) return Known(false);
  if (std::holds_alternative<None>(a)) return Known(true);
  if (const auto* text = std::get_if<std::string>(&a))
    return Known(*text == std::get<std::string>(b));
  if (const auto* dtype = std::get_if<DType>(&a)) return Known(*dtype == std::get<DType>(b));
  if (!std::holds_alternative<List*>(a)) stage.Fail("ranges can't be compared; use list()");
  const std::vector<Object> first = ItemsOf(stage, *std::get<List*>(a));
  const std::vector<Object> second = ItemsOf(stage, *std::get<List*>(b));
  if (first.size() != second.size()) return Known(false);
  Num all = Known(true);
  for (size_t i = 0; i < first.size(); ++i)
    all = Binary(stage, "&", all, Truth(stage, Equal(stage, first[i], second[i], depth + 1)));
  return all;
}

std::vector<Object> ItemsOf(Stage& stage, const List& list) {
  stage.Spend(std::ssize(list.items));
  std::vector<Object> items;
  items.reserve(list.items.size());
  for (const Cell* cell : list.items) items.push_back(ReadItem(stage, cell));
  return items;
}

Object GetItem(Stage& stage, const Object& container, std::span<const Object> indices) {
  if (const auto* array = std::get_if<ArrayPointer>(&container))
    return ItemOfArray(stage, **array, indices);
  List& list = AsIndexedList(stage, container, indices.size());
  return ItemOfList(stage, list, AsInteger(stage, indices[0]));
}

void SetItem(Stage& stage, const Object& container, std::span<const Object> indices,
             const Object& item) {
  if (const auto* array = std::get_if<ArrayPointer>(&container))
    return SetElement(stage, **array, indices, item);
  List& list = AsIndexedList(stage, container, indices.size());
  SetItemOfList(stage, list, AsInteger(stage, indices[0]), item);
}

Object SliceOf(Stage& stage, const Object& container, std::span<const Object> bounds) {
  if (!std::holds_alternative<List*>(container))
    stage.Fail("{} can't be sliced; only a list can", Describe(container));
  const std::vector<Object> items = ItemsOf(stage, *std::get<List*>(container));
  const int64_t size = std::ssize(items);
  const auto bound = [&](size_t which) -> std::optional<int64_t> {
    if (std::holds_alternative<None>(bounds[which])) return std::nullopt;
    return std::clamp(AsKnownInteger(stage, bounds[which], "a slice"), -size - 1, size + 1);
  };
  const int64_t step = bound(2).value_or(1);
  if (step == 0) stage.Fail("the step of a slice can't be 0");
  const int64_t lowest = step < 0 ? -1 : 0;
  const auto position = [&](size_t which, bool at_top) {
    const std::optional<int64_t> given = bound(which);
    if (!given) return at_top ? size + lowest : lowest;
    return std::clamp(*given < 0 ? *given + size : *given, lowest, size + lowest);
  };
  std::vector<Object> picked;
  const int64_t stop = position(1, step > 0);
  for (int64_t i = position(0, step < 0); step > 0 ? i < stop : i > stop; i += step)
    picked.push_back(items[i]);
  return stage.NewList(std::move(picked));
}

Object FieldOf(Stage& stage, const Object& object, std::string_view name) {
  if (name == "real" || name == "imag") {
    const Num number = AsNumber(stage, object);
    const auto part = [real = name == "real"](const Scalar& z) { return real ? Real(z) : Imag(z); };
    return stage.Apply({RealPartOf(number.type.dtype), number.type.weak}, part, number);
  }
  if (const auto* number = std::get_if<Num>(&object); number != nullptr && name == "dtype")
    return number->type.dtype;
  if (!std::holds_alternative<ArrayPointer>(object))
    stage.Fail("{} has no '{}'", Describe(object), name);
  const Array& array = *std::get<ArrayPointer>(object);
  if (name == "dtype") return array.dtype;
  if (name == "ndim") return Int(std::ssize(array.shape));
  std::vector<Object> sizes;
  Num count = Int(1);
  for (size_t axis = 0; axis < array.shape.size(); ++axis) {
    const Num size = SizeOf(stage, array, axis);
    sizes.emplace_back(size);
    if (name == "size") count = stage.Apply(kPythonInt, std::multiplies<>(), count, size);
  }
  count.non_negative = true;
  return name == "size" ? Object(count) : stage.NewList(std::move(sizes));
}

Num SizeOf(Stage& stage, const Array& array, size_t axis) {
  if (array.shape[axis].IsFixed() && !Same(array.shape[axis], kUnknownSize))
    return Int(array.shape[axis]);
  Num size = stage.NewSlot(kPythonInt);
  size.of_sizes = !array.shape[axis].IsFixed();
  size.non_negative = true;
  stage.Append(
      [from = array.slot, axis = static_cast<int>(axis), to = size.slot](Machine& machine) {
        machine.scalars[to].emplace(machine.arrays[from].Extent(axis));
      },
      0);
  return size;
}

Object Reshape(Stage& stage, const Array& array, std::span<const Object> sizes) {
  std::vector<Object> given(sizes.begin(), sizes.end());
  if (sizes.size() == 1 && std::holds_alternative<List*>(sizes[0]))
    given = ItemsOf(stage, *std::get<List*>(sizes[0]));
  if (std::ranges::any_of(array.shape, [](const Size& size) { return Same(size, kUnknownSize); }))
    stage.FailUnknown("the shape of an array that is reshaped");
  auto view = std::make_shared<Array>(array);
  Shape shape;
  for (const Object& size : given) shape.push_back(AsKnownInteger(stage, size, "a shape"));
  const std::string wanted = FormatShape(shape);
  const int64_t count = ElementCount(Shape(array.shape));
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  const bool valid = std::ranges::all_of(shape, [](int64_t size) { return size >= 0; });
  if (valid && open != shape.end()) *open = count / std::max<int64_t>(ElementCount(shape), 1);
  if (!valid || ElementCount(shape) != count) {
    stage.Fail("'{}' has shape {}, which can't be reshaped to {}", array.name,
               FormatShape(array.shape), wanted);
  }
  view->shape = shape;
  view->slot = stage.NewArraySlot();
  stage.Append([shape, from = array.slot, to = view->slot](Machine& machine) {
    machine.arrays[to] = machine.arrays[from].Reshape(shape);
  });
  return view;
}

}  // namespace einloom::ops::body
