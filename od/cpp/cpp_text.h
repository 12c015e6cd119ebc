// Writes users' names and texts as C++, in which they stay names and texts whatever they hold, and
// lays expressions out in lines. All that comes out is printable ASCII.
#ifndef OD_CPP_CPP_TEXT_H_
#define OD_CPP_CPP_TEXT_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "od/cpp/runtime/value.h"

namespace einloom::od {

// An expression that converts to a std::string_view with the same bytes.
std::string StringLiteral(std::string_view text);

// Of None, the unknown, a bool, a number, a string or a PrimeType.
std::string ValueLiteral(rules::Value value);

// The start of `text`, fit to follow "//".
std::string CommentText(std::string_view text);

// Letters and digits, with single underscores between them, starting with a letter.
std::string PlainWord(std::string_view text);

// "kFieldId" for "FIELD_ID".
std::string ConstantName(std::string_view name);

// Whether a keyword, a macro or a function of the standard library has this name. Functions matter
// only in the global namespace.
bool IsTaken(std::string_view name, bool is_global);

// `open`, the items with commas between them, and `close`.
struct Code {
  std::string open;
  std::vector<Code> items = {};
  std::string close = {};
};

Code Surround(std::string_view before, Code code, std::string_view after = "");

// Appends whole lines, which are broken between items where they would pass 100 columns.
void WriteCode(const Code& code, size_t indent, std::string& out);

}  // namespace einloom::od

#endif  // OD_CPP_CPP_TEXT_H_
