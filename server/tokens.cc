#include "server/tokens.h"

#include <algorithm>

namespace einloom {

bool HasToken(std::string_view authorization, std::span<const std::string> tokens) {
  constexpr std::string_view kScheme = "Bearer ";
  if (!authorization.starts_with(kScheme)) return false;
  const std::string_view given = authorization.substr(kScheme.size());
  bool found = false;
  for (const std::string& token : tokens) {
    size_t difference = token.size() ^ given.size();
    for (size_t i = 0; i < given.size() && !token.empty(); ++i)
      difference |= static_cast<unsigned char>(given[i] ^ token[i % token.size()]);
    found |= difference == 0 && !token.empty();
  }
  return found;
}

}  // namespace einloom
