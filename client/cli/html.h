// Users' text in an HTML page.
#ifndef CLIENT_CLI_HTML_H_
#define CLIENT_CLI_HTML_H_

#include <string>
#include <string_view>

#include "client/cli/console.h"

namespace einloom {

// For the content of an element. It is not for an attribute's value.
inline std::string EscapeHtml(std::string_view text) {
  std::string escaped;
  for (const char c : EscapeControls(text)) {
    if (c == '&') {
      escaped += "&amp;";
    } else if (c == '<') {
      escaped += "&lt;";
    } else if (c == '>') {
      escaped += "&gt;";
    } else {
      escaped += c;
    }
  }
  return escaped;
}

inline std::string HtmlCode(std::string_view text) {
  return "<code>" + EscapeHtml(text) + "</code>";
}

}  // namespace einloom

#endif  // CLIENT_CLI_HTML_H_
