#include "od/text.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/refuse.h"
#include "base/text.h"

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

std::string Printable(std::string_view text, size_t max_length) {
  std::string shown;
  while (!text.empty() && shown.size() < max_length) {
    const std::string_view before = text;
    const char32_t character = TakeCharacter(text).value_or(0);
    if (character < 0x20 || character == 0x7f) {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(before[0]));
    } else {
      shown += before.substr(0, before.size() - text.size());
    }
  }
  return text.empty() ? shown : shown + "...";
}

std::string Quoted(std::string_view text) { return "'" + Printable(text) + "'"; }

std::string_view WithoutBom(std::string_view text, std::string_view file_name) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    Refuse("{}: the file is in UTF-16; save it as UTF-8", file_name);
  }
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

}  // namespace einloom::od
