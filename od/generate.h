// Makes all the files that are generated for a domain, as texts. The same input gives the same
// bytes. It touches no file, so the daemon may call it.
#ifndef OD_GENERATE_H_
#define OD_GENERATE_H_

#include <string>
#include <string_view>
#include <vector>

#include "od/master_file.h"
#include "od/spec_fwd.h"

namespace einloom::od {

struct GenerateOptions {
  std::string cpp_namespace;  // Such as "acme::nn". By default, the domain's name in lower case.
  std::string stem;           // The files' name before its extension. The default is the same.
};

struct NamedText {
  std::string name;  // Without a folder.
  std::string text;
};

// STEM.h, STEM.cc and STEM.md. `spec` is valid, and `master` lists its operators. Throws Error
// for a namespace or a stem that C++ can't take.
std::vector<NamedText> Generate(const v1::DomainSpec& spec, const MasterFile& master,
                                const GenerateOptions& options = {});

// Whether `text` has the mark that each of those files has had in every release.
bool IsGenerated(std::string_view text);

}  // namespace einloom::od

#endif  // OD_GENERATE_H_
