// The sources of runtime/ as text, without their namespace, for the generator to copy. The build
// defines these with EmbedRuntime.cmake.
#ifndef OD_CPP_RUNTIME_TEXT_H_
#define OD_CPP_RUNTIME_TEXT_H_

#include <string_view>

namespace einloom::od {

struct SourceText {
  std::string_view includes;  // Lines that include standard headers.
  std::string_view body;
};

SourceText ModelText();    // runtime/model.h.
SourceText RuntimeText();  // All the rest.

}  // namespace einloom::od

#endif  // OD_CPP_RUNTIME_TEXT_H_
