// The output of --json: one object a line, in ASCII. Invalid UTF-8 becomes U+FFFD, and numbers
// that JSON lacks become "Infinity", "-Infinity" and "NaN".
#ifndef CLIENT_CLI_JSON_LINE_H_
#define CLIENT_CLI_JSON_LINE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/core/shape.h"
#include "engine/einsum/plan.h"
#include "engine/model/model_requests.h"

namespace einloom {

// A value that is JSON already, in the form of this output.
struct JsonText {
  std::string text;
};

using JsonValue =
    std::variant<std::nullptr_t, bool, int64_t, double, std::string_view, Shape, Path, JsonText>;

JsonText ToJsonText(const JsonValue& value);

// Any valid JSON, in the form of this output.
JsonText CompactJson(std::string_view text);

JsonValue TextOrNull(const std::string& text);

// It keeps its value as text, so it may outlive a string that the value borrowed.
struct JsonField {
  JsonField(std::string_view name, const JsonValue& given) : key(name), value(ToJsonText(given)) {}

  std::string_view key;
  JsonText value;
};

JsonText ToJsonText(const std::vector<JsonField>& object);

// Its name, shape and type.
std::vector<JsonField> FieldsOfArray(const NamedTensor& array);

// `convert` makes a JsonValue of each item, or the fields of an object.
template <typename Items, typename Convert>
JsonText JsonList(const Items& items, const Convert& convert) {
  std::string text;
  for (const auto& item : items)
    text.append(text.empty() ? "" : ",").append(ToJsonText(convert(item)).text);
  return {"[" + text + "]"};
}

void PrintJsonLine(const std::vector<JsonField>& fields);

}  // namespace einloom

#endif  // CLIENT_CLI_JSON_LINE_H_
