#include "od/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "od/refusal.h"

namespace einloom::od {
namespace {

bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool IsWordCharacter(char c) { return IsLetter(c) || c == '_' || (c >= '0' && c <= '9'); }

}  // namespace

bool IsIdentifier(std::string_view name) {
  return !name.empty() && name.size() <= kMaxNameLength && (IsLetter(name[0]) || name[0] == '_') &&
         std::ranges::all_of(name, IsWordCharacter);
}

bool IsDomainName(std::string_view name) {
  return !name.empty() && name.size() <= kMaxNameLength && IsLetter(name[0]) &&
         std::ranges::all_of(name, [](char c) { return IsWordCharacter(c) || c == '.'; });
}

std::string_view TakeCharacter(std::string_view& text) {
  size_t length = std::countl_one(static_cast<unsigned char>(text[0]));
  const auto continues = [](char c) { return (c & 0xc0) == 0x80; };
  if (length < 2 || length > 4 || length > text.size() ||
      !std::ranges::all_of(text.substr(1, length - 1), continues)) {
    length = 1;
  }
  const std::string_view character = text.substr(0, length);
  text.remove_prefix(length);
  return character;
}

std::string Printable(std::string_view text, size_t max_length) {
  std::string shown;
  while (!text.empty() && shown.size() < max_length) {
    const std::string_view character = TakeCharacter(text);
    const auto first = static_cast<unsigned char>(character[0]);
    if (character.size() == 1 && (first < 0x20 || first >= 0x7f)) {
      shown += fmt::format("\\x{:02x}", first);
    } else {
      shown += character;
    }
  }
  return text.empty() ? shown : shown + "...";
}

std::string Quoted(std::string_view text) { return "'" + Printable(text) + "'"; }

std::string_view WithoutBom(std::string_view text, std::string_view file_name) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw Refusal(fmt::format("{}: the file is in UTF-16; save it as UTF-8", file_name));
  }
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

}  // namespace einloom::od
