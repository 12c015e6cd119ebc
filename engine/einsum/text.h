// Labels as text. A label may be any character past ASCII, so whatever shows one to a person
// passes it through Printable first.
#ifndef ENGINE_EINSUM_TEXT_H_
#define ENGINE_EINSUM_TEXT_H_

#include <string>
#include <string_view>

namespace einloom {

// `text` with invalid bytes as <0xFF>, and with characters that are invisible or that steer a
// terminal as <U+202E>.
std::string Printable(std::string_view text);

}  // namespace einloom

#endif  // ENGINE_EINSUM_TEXT_H_
