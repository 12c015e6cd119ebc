#include "client/cli/json_line.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "client/cli/console.h"

namespace einloom {
namespace {

using Json = nlohmann::ordered_json;

struct ToJson {
  Json operator()(double value) const {
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
    // Counts are held in doubles, but readers expect 24 and not 24.0.
    if (std::abs(value) <= 0x1p53 && value == std::trunc(value)) return static_cast<int64_t>(value);
    return value;
  }

  Json operator()(const JsonText& value) const { return Json::parse(value.text); }

  Json operator()(const auto& value) const { return Json(value); }
};

JsonText Dump(const Json& json) {
  return {json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace)};
}

}  // namespace

JsonText ToJsonText(const JsonValue& value) {
  if (const auto* text = std::get_if<JsonText>(&value)) return *text;
  return Dump(std::visit(ToJson{}, value));
}

JsonText CompactJson(std::string_view text) { return Dump(Json::parse(text)); }

JsonValue TextOrNull(const std::string& text) {
  return text.empty() ? JsonValue(nullptr) : JsonValue(text);
}

// Joined as text, since the library searches the keys of an ordered object one by one.
JsonText ToJsonText(const std::vector<JsonField>& object) {
  std::string text;
  for (const JsonField& field : object) {
    text.append(text.empty() ? "" : ",")
        .append(Dump(field.key).text + ":")
        .append(field.value.text);
  }
  return {"{" + text + "}"};
}

std::vector<JsonField> FieldsOfArray(const NamedTensor& array) {
  return {{"name", array.name},
          {"shape", array.tensor.shape},
          {"dtype", DTypeName(array.tensor.dtype)}};
}

void PrintJsonLine(const std::vector<JsonField>& fields) { PrintLine(ToJsonText(fields).text); }

}  // namespace einloom
