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

  Json operator()(const auto& value) const { return Json(value); }
};

}  // namespace

void PrintJsonLine(const std::vector<JsonField>& fields) {
  Json object = Json::object();
  for (const JsonField& field : fields) {
    object[std::string(field.key)] = std::visit(ToJson{}, field.value);
  }
  PrintLine(object.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

}  // namespace einloom
