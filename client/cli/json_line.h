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

namespace einloom {

struct JsonField {
  std::string_view key;
  std::variant<std::nullptr_t, bool, int64_t, double, std::string_view, Shape, Path> value;
};

void PrintJsonLine(const std::vector<JsonField>& fields);

}  // namespace einloom

#endif  // CLIENT_CLI_JSON_LINE_H_
