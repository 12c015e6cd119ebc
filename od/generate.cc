#include "od/generate.h"

#include <cctype>
#include <map>
#include <stdexcept>
#include <utility>

#include "od/cpp/generate.h"
#include "od/markdown.h"
#include "od/refusal.h"
#include "od/text.h"

namespace einloom::od {
namespace {

std::string DefaultStem(std::string name) {
  for (char& c : name) c = c == '.' ? '_' : static_cast<char>(std::tolower(c));
  return name;
}

}  // namespace

std::vector<NamedText> Generate(const v1::DomainSpec& spec, const MasterFile& master,
                                const GenerateOptions& options) {
  const std::string stem = options.stem.empty() ? DefaultStem(master.domain) : options.stem;
  if (stem.find('/') != std::string::npos) {
    throw Refusal("the stem " + Quoted(stem) + " names a folder; give only the start of a name");
  }
  std::map<std::string, uint32_t> numbers;
  for (uint32_t i = 0; i < master.operators.size(); ++i) numbers[master.operators[i]] = i;
  CppFiles cpp;
  try {
    cpp = GenerateCpp(spec, numbers, {.name_space = options.cpp_namespace, .stem = stem});
  } catch (const std::invalid_argument& error) {
    throw Refusal(error.what());
  }
  return {{stem + ".h", std::move(cpp.header)},
          {stem + ".cc", std::move(cpp.source)},
          {stem + ".md", MarkdownReference(spec, master)}};
}

}  // namespace einloom::od
