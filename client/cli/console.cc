#include "client/cli/console.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "base/file_descriptor.h"
#include "base/text.h"

namespace einloom {
namespace {

constexpr std::string_view kClearLine = "\r\x1b[K";

thread_local std::vector<std::string>* kept_lines = nullptr;

bool IsControl(uint32_t code) {
  const bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || reorders;
}

// The length of the first character, or 0 if it is not both valid and harmless.
size_t PrintableLength(std::string_view text) {
  constexpr std::array<uint32_t, 5> kSmallestOfLength = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return IsControl(lead) ? 0 : 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool is_valid = code >= kSmallestOfLength[length] && code <= 0x10ffff && !is_surrogate;
  return is_valid && !IsControl(code) ? length : 0;
}

bool Write(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

}  // namespace

std::string EscapeControls(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    if (length > 0) {
      shown += text.substr(0, length);
    } else {
      shown += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown;
}

std::vector<std::string> LinesPrintedBy(const std::function<void()>& print) {
  std::vector<std::string> lines;
  kept_lines = &lines;
  try {
    print();
  } catch (...) {
    kept_lines = nullptr;
    throw;
  }
  kept_lines = nullptr;
  return lines;
}

void PrintLine(std::string_view line) {
  if (kept_lines != nullptr) return kept_lines->push_back(EscapeControls(line));
  if (!Write(stdout, EscapeControls(line) + '\n'))
    throw FileError("can't write to standard output: ");
}

void PrintLines(std::string_view text) {
  for (const std::string& line : SplitLines(text)) PrintLine(line);
}

void PrintDump(std::string_view text) {
  constexpr size_t kTabStop = 8;
  for (std::string& line : SplitLines(text)) {
    for (size_t at = line.find('\t'); at != std::string::npos; at = line.find('\t', at))
      line.replace(at, 1, kTabStop - (at % kTabStop), ' ');
    PrintLine(line);
  }
}

void PrintDiagnostic(std::string_view severity, std::string_view message) {
  Write(stderr, fmt::format("{}einloom: {}: {}\n", HasStatusLine() ? kClearLine : "", severity,
                            EscapeControls(message)));
}

bool HasStatusLine() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && terminal != nullptr && std::string_view(terminal) != "dumb";
}

void ShowStatus(std::string_view text) {
  Write(stderr, std::string(kClearLine) + EscapeControls(text));
}

}  // namespace einloom
