// einloom-od: checks a description, or generates its files, with no service and no store. Builds
// run it through einloom_add_domain.

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <exception>
#include <filesystem>
#include <string>
#include <vector>

#include "base/error.h"
#include "einloom/v1/domain_spec.pb.h"
#include "od/files.h"
#include "od/load_description.h"
#include "od/write_files.h"

namespace einloom::od {
namespace {

namespace fs = std::filesystem;

// As for `einloom`.
constexpr int kBadInput = 2;
constexpr int kFailed = 3;

struct Flags {
  std::string file;
  std::string master;
  std::string folder;
  std::string depfile;
  GenerateOptions generate;
  ValidateOptions validate;
};

// A path as Make and Ninja read it.
std::string DepfileWord(const fs::path& path) {
  std::string word;
  for (const char c : fs::absolute(path).lexically_normal().string()) {
    if (c == ' ' || c == '#') word += '\\';
    if (c == '$') word += '$';
    word += c;
  }
  return word;
}

void Check(const Flags& flags) {
  const v1::DomainSpec spec = LoadDescription(flags.file, flags.validate);
  CheckAgainstMasterFile(spec, flags.master);
  fmt::print("{}: the domain {} is valid\n", flags.file, spec.name());
}

void Gen(const Flags& flags) {
  std::vector<fs::path> sources;
  const v1::DomainSpec spec = LoadDescription(flags.file, flags.validate, &sources);
  const std::vector<fs::path> made =
      WriteGenerated(spec, flags.folder, flags.master, flags.generate);
  if (flags.depfile.empty()) return;
  if (!flags.master.empty()) sources.emplace_back(flags.master);
  std::string rule = DepfileWord(made.front()) + ":";
  for (const fs::path& source : sources) rule += " \\\n  " + DepfileWord(source);
  ReplaceFiles({{flags.depfile, rule + "\n"}});
}

int Main(int argc, char** argv) {
  Flags flags;
  CLI::App app("Checks a description of operators, and generates C++ and Markdown from it",
               "einloom-od");
  app.require_subcommand(1);
  CLI::App* check = app.add_subcommand("check", "Report every fault, and write nothing");
  CLI::App* gen = app.add_subcommand("gen", "Write a header, a source file and a reference");
  for (CLI::App* command : {check, gen}) {
    command->add_option("FILE", flags.file, "The description, as .py or .json")->required();
    command->add_option("--master", flags.master, "The master file, which freezes the opcodes");
    command->add_flag("--built-in", flags.validate.built_in,
                      "Admit the ids and names of einloom's own domains");
  }
  gen->add_option("-o,--output", flags.folder, "The folder to write to")->required();
  gen->add_option("--namespace", flags.generate.cpp_namespace, "The C++ namespace");
  gen->add_option("--stem", flags.generate.stem, "The files' name, without an extension");
  gen->add_option("--depfile", flags.depfile, "List the files read here, for Make or Ninja");
  try {
    app.parse(argc, argv);
    check->parsed() ? Check(flags) : Gen(flags);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  } catch (const Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return kBadInput;
  } catch (const std::exception& error) {
    fmt::print(stderr, "einloom-od: {}\n", error.what());
    return kFailed;
  }
}

}  // namespace
}  // namespace einloom::od

int main(int argc, char** argv) { return einloom::od::Main(argc, argv); }
