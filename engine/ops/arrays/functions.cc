#include "engine/ops/arrays/functions.h"

#include <algorithm>

#include "engine/ops/arrays/variable.h"
#include "engine/ops/body/containers.h"

namespace einloom::ops::arrays {

const Object& Arguments::At(size_t i) const {
  if (i >= objects_.size()) builder_.stage.Fail("this call has too few arguments");
  return objects_[i];
}

Operand Arguments::operator[](size_t i) const { return OperandOf(builder_, At(i)); }

Operand Arguments::Array(size_t i) const { return builder_.WireOf((*this)[i]); }

Operands Arguments::Arrays(size_t i) const {
  if (!std::holds_alternative<body::List*>(At(i)))
    builder_.stage.Fail("a list of arrays is needed here, not {}", body::Describe(At(i)));
  Operands arrays;
  for (const Object& item : ItemsOrSelf(builder_, At(i)))
    arrays.emplace_back(builder_.WireOf(OperandOf(builder_, item)));
  if (arrays.empty()) builder_.stage.Fail("at least one array is needed here");
  return arrays;
}

Operand Arguments::Size(size_t i) const { return IntegerOf(builder_, At(i)); }

Operands Arguments::Sizes(size_t i) const {
  Operands sizes;
  for (const Object& item : ItemsOrSelf(builder_, At(i)))
    sizes.push_back(IntegerOf(builder_, item));
  return sizes;
}

Integers Arguments::Ints(size_t i) const {
  Integers numbers;
  for (const Object& item : ItemsOrSelf(builder_, At(i)))
    numbers.push_back(body::AsKnownInteger(builder_.stage, item, "this argument"));
  return numbers;
}

Integers Arguments::Axes(size_t i, int64_t rank) const {
  if (!Has(i)) return Between(0, rank);
  Integers axes;
  for (const int64_t given : Ints(i)) {
    const int64_t axis = builder_.Axis(given, rank);
    if (std::ranges::count(axes, axis) > 0) builder_.stage.Fail("axis {} is listed twice", axis);
    axes.push_back(axis);
  }
  return axes;
}

int64_t Arguments::Int(size_t i) const {
  return body::AsKnownInteger(builder_.stage, At(i), "this argument");
}

bool Arguments::Flag(size_t i) const {
  return body::AsKnownInteger(builder_.stage, body::TruthOf(builder_.stage, At(i)), "a flag") != 0;
}

const std::string& Arguments::String(size_t i) const {
  const auto* text = std::get_if<std::string>(&At(i));
  if (text == nullptr)
    builder_.stage.Fail("a string is needed here, not {}", body::Describe(At(i)));
  return *text;
}

DType Arguments::Type(size_t i, DType fallback) const {
  if (!Has(i)) return fallback;
  if (const auto* dtype = std::get_if<DType>(&At(i))) return *dtype;
  const auto* name = std::get_if<std::string>(&At(i));
  for (const DType dtype : kAllDTypes) {
    if (name != nullptr && *name == DTypeName(dtype)) return dtype;
  }
  builder_.stage.Fail("an element type such as np.float32 or x.dtype is needed here, not {}",
                      body::Describe(At(i)));
}

Object CallNumpy(Builder& builder, std::string_view name, std::span<const Object> arguments) {
  static const Functions kFunctions = [] {
    Functions all;
    for (const auto add : {AddElementwise, AddReductions, AddShapes, AddSources}) add(all);
    return all;
  }();
  const Arguments given(builder, arguments);
  if (name == "split") {
    std::vector<Object> parts;
    for (const Operand& part : Split(builder, given))
      parts.push_back(ViewObject(builder, part, given.At(0)));
    return builder.stage.NewList(std::move(parts));
  }
  const auto found = kFunctions.find(name);
  if (found == kFunctions.end()) builder.stage.Fail("a body on whole arrays has no np.{}", name);
  const Operand result = found->second.make(builder, given);
  return found->second.is_view ? ViewObject(builder, result, given.At(0))
                               : NewObject(builder, result);
}

}  // namespace einloom::ops::arrays
