// The pieces from which the commands and their options are declared. Only the files that make up
// ParseCommandLine include it, since it brings in CLI11.
#ifndef CLIENT_CLI_GRAMMAR_H_
#define CLIENT_CLI_GRAMMAR_H_

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/byte_size.h"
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

// It takes one value each time, so that positionals may follow it.
inline CLI::Option* AddRepeatable(CLI::App& app, const std::string& name,
                                  const std::string& value_name, std::vector<std::string>& target,
                                  const std::string& help) {
  return app.add_option(name, target, help)->type_name(value_name)->allow_extra_args(false);
}

inline void DeclareOperator(CLI::App& app, OperatorArgs& args, const std::string& arguments_help) {
  AddText(app, "OPERATOR", "", args.name, "DOMAIN.OP, such as nn.CONV")->required();
  app.add_option("ARGUMENTS", args.arguments, arguments_help)->type_name("");
  AddRepeatable(app, "--attr", "NAME=JSON", args.attributes, "An attribute, such as pads=[1,1]");
  AddVersionOption(app, args.version);
  AddValue(app, "--opset", "N", args.opset, ParseCount,
           "Ignore descriptions with a later since_version");
  AddValue(app, "--results", "N", args.result_count, ParseCount,
           "How many results, where the operator lets the caller choose");
}

// Adds a repeatable option whose texts `parse` turns into `target` together.
template <typename T, typename Parse>
void AddValues(CLI::App& app, const std::string& name, const std::string& value_name, T& target,
               Parse parse, const std::string& help) {
  const auto assign = [&target, parse, name](std::vector<std::string> texts) {
    for (std::string& text : texts) text = Unshielded(text);
    target = NamingFile(name, [&] { return parse(texts); });
  };
  app.add_option_function<std::vector<std::string>>(name, assign, help)
      ->type_name(value_name)
      ->allow_extra_args(false);
}

inline void AddDimOption(CLI::App& app, std::map<std::string, int64_t>& dims,
                         const std::string& help) {
  AddValues(app, "--dim", "NAME=SIZE", dims, ParseNamedSizes, help);
}

inline void AddPlanOptions(CLI::App& app, PlanOptions& options) {
  AddValue(app, "--memory-limit", "SIZE", options.memory_limit_bytes, ParseByteSize,
           "For operands, intermediates and result: 512MiB, 2GB or none");
  using enum Objective;
  const auto goals = OneOf<Objective>({{"time", kTime}, {"flops", kFlops}, {"size", kSize}});
  AddValue(app, "--minimize", "GOAL", options.minimize, goals, "time (default), flops or size");
  auto* seconds = AddValue(app, "--search-seconds", "S", options.search_seconds, ParseSeconds,
                           "How long to search for a path");
  AddValue(app, "--search-trials", "N", options.search_trials, ParseCount,
           "How many trials to make, for a search that can be repeated")
      ->excludes(seconds);
  AddValue(app, "--search-seed", "N", options.seed, ParseCount,
           "For the search's random choices (default: 0)");
  app.add_flag_callback(
      "--no-layout", [&] { options.optimize_layout = false; }, "Switch the layout pass off");
}

// Returns --path and --plan, the two ways to give one's own plan.
inline std::pair<CLI::Option*, CLI::Option*> AddOwnPlanOptions(CLI::App& app, PlanOptions& options,
                                                               std::optional<std::string>& file) {
  auto* path = AddValue(app, "--path", "PATH", options.path, ParsePath,
                        "Contract in this order, such as [(1,2),(0,1)]");
  AddValue(app, "--sliced", "LABEL[:BLOCK],...", options.sliced, ParseSlicedLabels,
           "Take these labels a block at a time (default block: 1)")
      ->needs(path);
  auto* plan = AddText(app, "--plan", "FILE", file, "Follow a plan that `plan --json` printed");
  return {path, plan->excludes(path)};
}

void AddCompileCommands(CLI::App& compile, Invocation& invocation);

// The commands that run or analyse operators and models.
void AddModelCommands(CLI::App& app, Invocation& invocation);

}  // namespace einloom

#endif  // CLIENT_CLI_GRAMMAR_H_
