// The built-in domains, which the build has translated and validated. od/embed.cc writes the
// definitions.
#ifndef OD_EMBEDDED_H_
#define OD_EMBEDDED_H_

#include <string_view>

namespace einloom::od {

struct EmbeddedDomain {
  std::string_view spec;    // A DomainSpec, in protobuf's binary form.
  std::string_view master;  // The text of its master file.
};

EmbeddedDomain EmbeddedOnnxDomain();
EmbeddedDomain EmbeddedMicrosoftDomain();

}  // namespace einloom::od

#endif  // OD_EMBEDDED_H_
