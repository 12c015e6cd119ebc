// Writes a domain as C++ that needs only the standard library: its opcodes, its tables and its type
// rules. The same input always gives the same text. docs/reference/generated-code.md describes the
// files.
#ifndef OD_CPP_GENERATE_H_
#define OD_CPP_GENERATE_H_

#include <cstdint>
#include <map>
#include <string>

#include "od/spec_fwd.h"

namespace einloom::od {

struct CppOptions {
  // Such as "acme::nn". If empty, it is made from the domain's name.
  std::string name_space;
  // The source includes the header as `stem` + ".h".
  std::string stem;
};

struct CppFiles {
  std::string header;
  std::string source;
};

// `domain` has been validated, and `numbers` has the lower 10 bits of each operator's opcode; other
// names in it are ignored. Throws Error (kInvalidArgument) if the
// namespace or the stem can't be used in C++.
CppFiles GenerateCpp(const v1::DomainSpec& domain, const std::map<std::string, uint32_t>& numbers,
                     const CppOptions& options);

}  // namespace einloom::od

#endif  // OD_CPP_GENERATE_H_
