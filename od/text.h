// Small tests and repairs of users' text, which the readers and the checks of this folder share.
#ifndef OD_TEXT_H_
#define OD_TEXT_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace einloom::od {

inline constexpr size_t kMaxNameLength = 128;

// ASCII letters, digits and "_", not starting with a digit, and no longer than kMaxNameLength.
bool IsIdentifier(std::string_view name);

// Likewise, but it starts with a letter and may hold ".".
bool IsDomainName(std::string_view name);

// `text` as valid UTF-8 on one line, cut short if it is longer than any name may be.
std::string Printable(std::string_view text, size_t max_length = kMaxNameLength);

// Printable, in single quotes.
std::string Quoted(std::string_view text);

// Throws Error for the byte order mark of UTF-16, naming `file_name`.
std::string_view WithoutBom(std::string_view text, std::string_view file_name);

}  // namespace einloom::od

#endif  // OD_TEXT_H_
