#include "engine/einsum/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "base/text.h"

namespace einloom {
namespace {

// Controls, unusual spaces, combining accents, marks of direction, selectors and non-characters.
bool IsHidden(char32_t character) {
  constexpr std::array<std::pair<char32_t, char32_t>, 13> kRanges = {{{0x0, 0x1f},
                                                                      {0x7f, 0xa0},
                                                                      {0xad, 0xad},
                                                                      {0x300, 0x36f},
                                                                      {0x61c, 0x61c},
                                                                      {0x2000, 0x200f},
                                                                      {0x2028, 0x202f},
                                                                      {0x205f, 0x206f},
                                                                      {0x3000, 0x3000},
                                                                      {0xfe00, 0xfe0f},
                                                                      {0xfeff, 0xfeff},
                                                                      {0xfff0, 0xffff},
                                                                      {0xe0000, 0x10ffff}}};
  return std::ranges::any_of(kRanges, [character](const auto& range) {
    return range.first <= character && character <= range.second;
  });
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const std::string_view before = text;
    const std::optional<char32_t> character = TakeCharacter(text);
    if (!character) {
      shown += fmt::format("<0x{:02X}>", static_cast<uint8_t>(before.front()));
    } else if (IsHidden(*character)) {
      shown += fmt::format("<U+{:04X}>", static_cast<uint32_t>(*character));
    } else {
      shown += before.substr(0, before.size() - text.size());
    }
  }
  return shown;
}

}  // namespace einloom
