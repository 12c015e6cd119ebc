#include "engine/einsum/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>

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

std::optional<char32_t> TakeCharacter(std::string_view& text) {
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
