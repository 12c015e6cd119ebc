#include "client/cli/operator_flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/refuse.h"
#include "client/cli/flag_values.h"
#include "client/cli/progress.h"
#include "client/cpp/arrays/read_array.h"

namespace einloom {
namespace {

using Json = nlohmann::json;

bool IsInteger(const Json& json) {
  if (json.is_number_unsigned()) return json.get<uint64_t>() <= INT64_MAX;
  return json.is_number_integer() || json.is_boolean();
}

int64_t ToInteger(const Json& json) {
  return json.is_boolean() ? int64_t{json.get<bool>()} : json.get<int64_t>();
}

std::optional<graph::Attribute> FromList(const Json& list) {
  if (std::ranges::all_of(list, IsInteger)) {
    std::vector<int64_t> items(list.size());
    std::ranges::transform(list, items.begin(), ToInteger);
    return items;
  }
  if (std::ranges::all_of(list, &Json::is_number)) return list.get<std::vector<double>>();
  if (std::ranges::all_of(list, &Json::is_string)) return list.get<std::vector<std::string>>();
  return std::nullopt;
}

graph::Attribute ParseAttribute(const std::string& text, MemoryBudget& budget) {
  if (text.starts_with('@')) return ReadArray(text.substr(1), &budget, InterruptibleContext());
  if (std::optional<graph::Attribute> value = AttributeOfJson(text)) return *value;
  // The shell has taken the quotes of mode="edge".
  if (IsWord(text) && text != "null") return text;
  RefuseValue(text, "a JSON number, bool or string, a list of one of these, a word, or @FILE");
}

template <typename T>
Tensor TensorOf(DType dtype, const std::vector<T>& items, Shape shape, MemoryBudget& budget) {
  Tensor tensor = AllocateTensor(dtype, std::move(shape), &budget);
  std::ranges::copy(items, static_cast<T*>(tensor.data));
  return tensor;
}

Tensor ParseConstant(std::string_view text, MemoryBudget& budget) {
  const graph::Attribute value = AttributeOfJson(text).value_or(std::string());
  if (const auto* one = std::get_if<int64_t>(&value)) {
    return TensorOf(DType::kInt64, std::vector{*one}, {}, budget);
  }
  if (const auto* one = std::get_if<double>(&value)) {
    return TensorOf(DType::kFloat64, std::vector{*one}, {}, budget);
  }
  if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) {
    return TensorOf(DType::kInt64, *list, {std::ssize(*list)}, budget);
  }
  if (const auto* list = std::get_if<std::vector<double>>(&value)) {
    return TensorOf(DType::kFloat64, *list, {std::ssize(*list)}, budget);
  }
  RefuseValue(text, "a number or a list of numbers; give any other constant as @FILE");
}

}  // namespace

std::optional<graph::Attribute> AttributeOfJson(std::string_view text) {
  // As Python writes them. JSON has no such numbers.
  if (text == "Infinity") return HUGE_VAL;
  if (text == "-Infinity") return -HUGE_VAL;
  if (text == "NaN") return std::nan("");
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (IsInteger(json)) return ToInteger(json);
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  return json.is_array() ? FromList(json) : std::nullopt;
}

OperatorUse ParseOperatorUse(const OperatorArgs& args, MemoryBudget& budget) {
  // A domain's name may have dots, and an operator's may not.
  const size_t dot = args.name.rfind('.');
  if (dot == std::string::npos) RefuseValue(args.name, "an operator such as nn.CONV");
  OperatorUse use{.domain = {args.name.substr(0, dot), args.version},
                  .name = args.name.substr(dot + 1),
                  .opset = args.opset,
                  .result_count = static_cast<int>(std::min<int64_t>(args.result_count, INT_MAX))};
  for (const std::string& text : args.attributes) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) RefuseValue(text, "an attribute such as strides=[2,2]");
    const std::string name = text.substr(0, equals);
    try {
      if (!use.attributes.emplace(name, ParseAttribute(text.substr(equals + 1), budget)).second) {
        Refuse("it is given twice");
      }
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("--attr {}: {}", name, error.what()));
    }
  }
  return use;
}

std::optional<registry::TensorType> ParseArgumentType(const std::string& text, DType default_dtype,
                                                      MemoryBudget& budget) {
  if (text == kLeftOut) return std::nullopt;
  registry::TensorType type;
  if (text.starts_with('@')) {
    type.value = ReadArray(text.substr(1), &budget, InterruptibleContext());
  } else if (text.starts_with('=')) {
    type.value = ParseConstant(text.substr(1), budget);
  } else if (text.starts_with("type:")) {
    type.type_name = text.substr(text.find(':') + 1);
  } else if (const size_t colon = text.find(':'); colon != std::string::npos) {
    if (!text.starts_with("?:")) type.dtype = ParseDType(text.substr(0, colon));
    type.dims = ParseDims(text.substr(colon + 1));
  } else {
    type = {.dtype = default_dtype, .dims = ParseDims(text)};
  }
  return type;
}

}  // namespace einloom
