// The pieces from which the commands and their options are declared. Only the files that make up
// ParseCommandLine include it, since it brings in CLI11.
#ifndef CLIENT_CLI_GRAMMAR_H_
#define CLIENT_CLI_GRAMMAR_H_

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "client/cli/command_line.h"
#include "client/cli/flag_values.h"
#include "client/cli/naming_file.h"

namespace einloom {

// CLI11 would take the expression "->" for a flag, so it travels behind a character that no real
// argument can hold.
inline constexpr char kShield = '\0';

inline std::string Unshielded(std::string text) {
  std::erase(text, kShield);
  return text;
}

// Adds an option or a positional whose text `parse` turns into `target`.
template <typename T, typename Parse>
CLI::Option* AddValue(CLI::App& app, const std::string& name, const std::string& value_name,
                      T& target, Parse parse, const std::string& help) {
  const auto assign = [&target, parse, name](const std::string& text) {
    target = NamingFile(name, [&] { return parse(Unshielded(text)); });
  };
  return app.add_option_function<std::string>(name, assign, help)->type_name(value_name);
}

template <typename T>
CLI::Option* AddText(CLI::App& app, const std::string& name, const std::string& value_name,
                     T& target, const std::string& help) {
  return AddValue(app, name, value_name, target, Unshielded, help);
}

// A `parse` for AddValue, which takes one of a few words.
template <typename T>
auto OneOf(std::vector<std::pair<std::string, T>> choices) {
  return [choices = std::move(choices)](const std::string& text) {
    std::string words;
    for (const auto& [word, value] : choices) {
      if (word == text) return value;
      words += (words.empty() ? "" : word == choices.back().first ? " or " : ", ") + word;
    }
    RefuseValue(text, words);
  };
}

// Declares a command with `declare`, and makes it the invocation's if the user chooses it.
template <typename Args>
void AddCommand(CLI::App& command, Invocation& invocation, void (*declare)(CLI::App&, Args&),
                ExitStatus (*run)(const Args&, Session&)) {
  const auto args = std::make_shared<Args>();
  declare(command, *args);
  command.callback([&invocation, args, run] {
    invocation.run = [args, run](Session& session) { return run(*args, session); };
  });
}

inline void AddVersionOption(CLI::App& app, int64_t& version) {
  AddValue(app, "--version", "N", version, ParseCount,
           "This registration of the domain (default: the latest)");
}

inline void AddDumpOption(CLI::App& app, DumpStage& stage) {
  using enum DumpStage;
  const auto stages = OneOf<DumpStage>({{"primitives", kPrimitives},
                                        {"groups", kGroups},
                                        {"program", kProgram},
                                        {"ir", kIr},
                                        {"assembly", kAssembly}});
  AddValue(app, "--dump", "STAGE", stage, stages,
           "Show its primitives, groups, program, ir or assembly");
}

// The commands that run or analyse operators and models.
void AddModelCommands(CLI::App& app, Invocation& invocation);

}  // namespace einloom

#endif  // CLIENT_CLI_GRAMMAR_H_
