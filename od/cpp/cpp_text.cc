#include "od/cpp/cpp_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace einloom::od {
namespace {

constexpr size_t kColumns = 100;

constexpr std::string_view kKeywordsAndMacros =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr"
    " constinit continue decltype default delete do double dynamic_cast else enum explicit export"
    " extern false float for friend goto if inline int long mutable namespace new noexcept not"
    " not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires"
    " return short signed sizeof static static_assert static_cast struct switch template this"
    " thread_local throw true try typedef typeid typename typeof union unsigned using virtual void"
    " volatile wchar_t while xor xor_eq std assert errno i386 linux math_errhandling offsetof"
    " stderr stdin stdout unix BUFSIZ EDOM EINVAL EOF ERANGE INFINITY NAN NDEBUG NULL WEOF ";

// Not all of them, but those that someone might call a domain.
constexpr std::string_view kGlobalNames =
    " abort abs access acos alarm asin atan ceil clock close cos div erf exit exp floor free gamma"
    " index link log main malloc nan pipe pow printf rand random read remainder remove rename round"
    " select signal sin sleep sqrt stat sync system tan tanh time tm trunc uint wait write y0 y1"
    " FILE ";

bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool IsDigit(char c) { return c >= '0' && c <= '9'; }

// Octal escapes end after three digits, whereas hexadecimal ones would swallow what follows.
std::string Escape(std::string_view text, std::string_view also) {
  std::string escaped;
  char previous = 0;
  for (const char c : text) {
    if (c == '\n') {
      escaped += "\\n";
    } else if (c < ' ' || c > '~') {
      escaped += fmt::format("\\{:03o}", static_cast<unsigned char>(c));
    } else {
      const bool starts_trigraph = c == '?' && previous == '?';
      if (starts_trigraph || also.find(c) != std::string_view::npos) escaped += '\\';
      escaped += c;
    }
    previous = c;
  }
  return escaped;
}

// Stops counting once it is past `limit`.
size_t Width(const Code& code, size_t limit) {
  size_t width = code.open.size() + code.close.size();
  for (const Code& item : code.items) {
    if (width > limit) break;
    width += Width(item, limit - width) + (&item == code.items.data() ? 0 : 2);
  }
  return width;
}

void WriteFlat(const Code& code, std::string& out) {
  out += code.open;
  for (const Code& item : code.items) {
    if (&item != code.items.data()) out += ", ";
    WriteFlat(item, out);
  }
  out += code.close;
}

// The line has been filled up to `indent`. `tail` more columns must fit after the code.
void WriteLines(const Code& code, size_t indent, size_t tail, std::string& out) {
  if (code.items.empty() || indent + Width(code, kColumns) + tail <= kColumns) {
    return WriteFlat(code, out);
  }
  out += code.open;
  while (out.back() == ' ') out.pop_back();
  indent += 4;
  size_t column = kColumns;
  for (const Code& item : code.items) {
    const bool is_last = &item == &code.items.back();
    const size_t after = is_last ? code.close.size() + tail : 1;
    const size_t width = Width(item, kColumns) + after;
    // Designated initialisers read best one to a line.
    if (column + 1 + width <= kColumns && !item.open.starts_with('.')) {
      out += ' ';
      WriteFlat(item, out);
      column += 1 + width;
    } else {
      out += '\n' + std::string(indent, ' ');
      WriteLines(item, indent, after, out);
      column = indent + width;
    }
    out += is_last ? code.close : ",";
  }
}

}  // namespace

std::string StringLiteral(std::string_view text) {
  const bool has_nul = text.find('\0') != std::string_view::npos;
  return fmt::format("\"{}\"{}", Escape(text, "\\\""), has_nul ? "sv" : "");
}

std::string ValueLiteral(rules::Value value) {
  switch (value.kind) {
    case rules::Kind::kBool:
      return value.integer != 0 ? "true" : "false";
    case rules::Kind::kInt:
      if (value.integer == std::numeric_limits<int64_t>::min()) return "INT64_MIN";
      return std::to_string(value.integer);
    case rules::Kind::kFloat:
      if (std::isfinite(value.real)) return rules::Repr(value);
      return fmt::format("{}std::numeric_limits<double>::{}()", value.real < 0 ? "-" : "",
                         std::isnan(value.real) ? "quiet_NaN" : "infinity");
    case rules::Kind::kString:
      return StringLiteral(value.text());
    case rules::Kind::kPrimeType:
      return "PrimeType::" +
             ConstantName(rules::AirName(static_cast<rules::PrimeType>(value.integer)));
    case rules::Kind::kUnknown:
      return "kUnknown";
    default:
      return "kNone";
  }
}

std::string CommentText(std::string_view text) {
  std::string line = Escape(rules::OneLine(text.substr(0, text.find('\n')), 88), "");
  // A backslash would continue the comment on the next line, even with spaces after it.
  while (line.ends_with(' ') || line.ends_with('\\')) line.pop_back();
  return line;
}

std::string PlainWord(std::string_view text) {
  std::string word;
  for (const char c : text) {
    if (IsLetter(c) || IsDigit(c)) {
      word += c;
    } else if (!word.empty() && word.back() != '_') {
      word += '_';
    }
  }
  if (word.ends_with('_')) word.pop_back();
  return word.empty() || IsDigit(word[0]) ? "v" + word : word;
}

std::string ConstantName(std::string_view name) {
  std::string constant = "k";
  char previous = '_';
  for (const char c : name) {
    if (c != '_') constant += previous != '_' && IsLetter(c) ? static_cast<char>(c | 0x20) : c;
    previous = c;
  }
  return constant;
}

bool IsTaken(std::string_view name, bool is_global) {
  const std::string word = fmt::format(" {} ", name);
  return kKeywordsAndMacros.find(word) != std::string_view::npos ||
         (is_global && kGlobalNames.find(word) != std::string_view::npos);
}

Code Surround(std::string_view before, Code code, std::string_view after) {
  code.open.insert(0, before);
  code.close += after;
  return code;
}

void WriteCode(const Code& code, size_t indent, std::string& out) {
  out.append(indent, ' ');
  WriteLines(code, indent, 0, out);
  out += '\n';
}

}  // namespace einloom::od
