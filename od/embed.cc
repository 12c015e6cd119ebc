// embed_domain FILE.py MASTER FUNCTION OUTPUT.cc: a step of einloom's own build. It validates a
// built-in domain and defines one function of od/embedded.h, so that a program only parses it.

#include <fmt/core.h>

#include <exception>
#include <string>
#include <string_view>

#include "einloom/v1/domain_spec.pb.h"
#include "od/files.h"
#include "od/load_description.h"
#include "od/write_files.h"

namespace einloom::od {
namespace {

// A compiler reads a string much faster than a list of numbers.
std::string ViewLiteral(std::string_view bytes) {
  constexpr size_t kBytesInLine = 64;
  std::string text = "{\"";
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (i % kBytesInLine == 0) text += "\"\n\"";
    text += fmt::format("\\{:03o}", static_cast<unsigned char>(bytes[i]));
  }
  return fmt::format("{}\", {}}}", text, bytes.size());
}

void Embed(const char* description, const char* master_file, const char* function,
           const char* output) {
  const v1::DomainSpec spec = LoadDescription(description, {.built_in = true});
  const MasterFile master = CheckAgainstMasterFile(spec, master_file);
  ReplaceFiles({{output, fmt::format("#include \"od/embedded.h\"\n"
                                     "einloom::od::EmbeddedDomain "
                                     "einloom::od::{}() {{ return {{{}, {}}}; }}\n",
                                     function, ViewLiteral(spec.SerializeAsString()),
                                     ViewLiteral(FormatMasterFile(master)))}});
}

}  // namespace
}  // namespace einloom::od

int main(int argc, char** argv) {
  if (argc != 5) {
    fmt::print(stderr, "Usage: embed_domain FILE.py MASTER FUNCTION OUTPUT.cc\n");
    return 2;
  }
  try {
    einloom::od::Embed(argv[1], argv[2], argv[3], argv[4]);
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
