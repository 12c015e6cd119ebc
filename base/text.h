// Reading text. It is all inline, so that od/ needs no library of this folder.
#ifndef BASE_TEXT_H_
#define BASE_TEXT_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace einloom {

// Removes the first character from `text`, which must not be empty. If that is not valid UTF-8,
// removes one byte and returns nothing.
inline std::optional<char32_t> TakeCharacter(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text.front());
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  const auto tail = static_cast<size_t>(std::countl_one(lead) - 1);
  if (tail < 1 || tail > 3 || tail > text.size()) return std::nullopt;
  char32_t character = lead & (0x3fU >> tail);
  for (const char byte : text.substr(0, tail)) {
    if ((byte & 0xc0) != 0x80) return std::nullopt;
    character = character << 6 | (byte & 0x3f);
  }
  constexpr std::array<char32_t, 4> kLeast = {0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = character >= 0xd800 && character <= 0xdfff;
  if (character < kLeast[tail] || character > 0x10ffff || is_surrogate) return std::nullopt;
  text.remove_prefix(tail);
  return character;
}

inline std::vector<std::string> SplitLines(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    lines.emplace_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
  }
  return lines;
}

// A variable's value, which is empty if it isn't set.
inline std::string Environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set one.
  return value == nullptr ? "" : value;
}

}  // namespace einloom

#endif  // BASE_TEXT_H_
