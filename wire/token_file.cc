#include "wire/token_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "base/refuse.h"
#include "wire/small_file.h"

namespace einloom::wire {
namespace {

constexpr const char* kVariable = "EINLOOM_TOKEN";
// gRPC drops a call whose headers pass 8 KiB together.
constexpr size_t kMaxTokenBytes = 4096;

[[noreturn]] void RefuseToken(std::string_view where, std::string_view reason) {
  Refuse("{} {}", where, reason);
}

std::vector<std::string> SplitTokens(std::string_view text, const std::string& source) {
  constexpr std::string_view kBlanks = " \t\r";
  std::vector<std::string> tokens;
  for (int number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    line = line.substr(0, line.find_last_not_of(kBlanks) + 1);
    if (line.empty()) continue;
    line.remove_prefix(line.find_first_not_of(kBlanks));
    CheckToken(line, fmt::format("{}, line {}: the token", source, number));
    tokens.emplace_back(line);
  }
  // More likely a secret that failed to arrive than a wish to let everyone in.
  if (tokens.empty()) RefuseToken(source, "has no token");
  return tokens;
}

}  // namespace

std::vector<std::string> ReadTokens(const std::optional<std::string>& file) {
  if (file) {
    return SplitTokens(ReadSmallFile(*file, "--token-file"),
                       fmt::format("--token-file {:?}", *file));
  }
  const char* const value = std::getenv(kVariable);
  return value == nullptr ? std::vector<std::string>() : SplitTokens(value, kVariable);
}

void CheckToken(std::string_view token, std::string_view where) {
  if (token.empty()) RefuseToken(where, "is empty");
  if (token.size() > kMaxTokenBytes) {
    RefuseToken(where, fmt::format("is longer than {} characters", kMaxTokenBytes));
  }
  if (!std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; })) {
    RefuseToken(where, "may have only printable ASCII, and no spaces");
  }
}

}  // namespace einloom::wire
