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

JsonText ToJsonText(const JsonValue& value) { return Dump(std::visit(ToJson{}, value)); }

JsonText ToJsonText(const std::vector<JsonField>& object) {
  Json json = Json::object();
  for (const JsonField& field : object) {
    json[std::string(field.key)] = ToJson{}(field.value);
  }
  return Dump(json);
}

void PrintJsonLine(const std::vector<JsonField>& fields) { PrintLine(ToJsonText(fields).text); }

}  // namespace einloom
