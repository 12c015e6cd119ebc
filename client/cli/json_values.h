// Tests of what a value in a user's JSON file holds. Only the readers of such files include it,
// since it brings in the JSON library.
#ifndef CLIENT_CLI_JSON_VALUES_H_
#define CLIENT_CLI_JSON_VALUES_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <nlohmann/json.hpp>

namespace einloom {

// Whether it is a whole number from 0, below 2^63.
inline bool IsCount(const nlohmann::json& value) {
  // Tools that hold every number as a double write 2.0.
  if (value.is_number_float()) {
    const auto number = value.get<double>();
    return number >= 0 && number <= 0x1p53 && number == std::trunc(number);
  }
  return value.is_number_unsigned() && value.get<uint64_t>() <= INT64_MAX;
}

template <bool (*IsItem)(const nlohmann::json&)>
bool IsListOf(const nlohmann::json& value) {
  return value.is_array() && std::all_of(value.begin(), value.end(), IsItem);
}

}  // namespace einloom

#endif  // CLIENT_CLI_JSON_VALUES_H_
