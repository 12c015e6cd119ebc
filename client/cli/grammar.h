// The pieces from which the commands and their options are declared. A declaration serves both the
// command line and the jobs of a batch. Only the files that read those include this one, since it
// brings in CLI11.
#ifndef CLIENT_CLI_GRAMMAR_H_
#define CLIENT_CLI_GRAMMAR_H_

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/byte_size.h"
#include "client/cli/command_line.h"
#include "client/cli/flag_values.h"
#include "client/cli/naming_file.h"
#include "client/cli/task.h"
#include "client/cli/value_form.h"

namespace einloom {

// CLI11 would take the expression "->" for a flag, so it travels behind a character that no real
// argument can hold.
inline constexpr char kShield = '\0';

inline std::string Unshielded(std::string text) {
  std::erase(text, kShield);
  return text;
}

// An option's callback, from which the reader of jobs also learns the form of its value.
struct Setter {
  std::string name;
  ValueForm form;
  std::function<void(const std::vector<std::string>&)> assign;

  bool operator()(std::vector<std::string> texts) const {
    for (std::string& text : texts) text = Unshielded(text);
    NamingFile(name, [&] { assign(texts); });
    return true;
  }
};

// How a job spells a value that is parsed into a T.
template <typename T>
constexpr ValueForm FormOf() {
  if (std::is_same_v<T, std::complex<double>>) return ValueForm::kFactor;
  if (std::is_same_v<T, std::vector<int64_t>>) return ValueForm::kCounts;
  if (std::is_same_v<T, SliceRange>) return ValueForm::kRange;
  if (std::is_same_v<T, std::vector<Shape>>) return ValueForm::kShapes;
  if (std::is_same_v<T, Path>) return ValueForm::kPath;
  if (std::is_same_v<T, std::vector<NamedSlice>>) return ValueForm::kLabels;
  return ValueForm::kScalar;
}

inline CLI::Option* AddSetter(CLI::App& app, const Setter& setter, const std::string& value_name,
                              const std::string& help) {
  return app.add_option(setter.name, CLI::callback_t(setter), help, false)->type_name(value_name);
}

// An option takes one value each time, so that positionals may follow it.
inline CLI::Option* Repeating(CLI::Option* option) {
  return option->expected(1, -1)->allow_extra_args(option->get_positional());
}

// Adds an option or a positional whose text `parse` turns into `target`.
template <typename T, typename Parse>
CLI::Option* AddValue(CLI::App& app, const std::string& name, const std::string& value_name,
                      T& target, Parse parse, const std::string& help,
                      ValueForm form = FormOf<std::invoke_result_t<Parse, std::string>>()) {
  const auto assign = [&target, parse = std::move(parse)](const auto& texts) {
    target = parse(texts.at(0));
  };
  return AddSetter(app, {name, form, assign}, value_name, help);
}

// A FILE is one that the command reads, unless `form` says otherwise.
template <typename T>
CLI::Option* AddText(CLI::App& app, const std::string& name, const std::string& value_name,
                     T& target, const std::string& help, std::optional<ValueForm> form = {}) {
  const bool is_file = name == "FILE" || value_name == "FILE";
  return AddValue(app, name, value_name, target, Unshielded, help,
                  form.value_or(is_file ? ValueForm::kFile : ValueForm::kText));
}

// A file that the command writes.
template <typename T>
CLI::Option* AddOutput(CLI::App& app, const std::string& name, T& target, const std::string& help,
                       ValueForm form = ValueForm::kOutput) {
  return AddText(app, name, "FILE", target, help, form);
}

template <typename T>
void AddModel(CLI::App& app, T& target) {
  AddText(app, "MODEL", "", target, "An .onnx file", ValueForm::kModel)->required();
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

// The same for a command that can also be a job of a batch.
template <typename Args>
void AddJobCommand(CLI::App& command, Invocation& invocation, void (*declare)(CLI::App&, Args&),
                   ExitStatus (*run)(const Args&, Session&)) {
  AddCommand(command, invocation, declare, run);
  const CLI::App& parent = *command.get_parent();
  const std::string group = parent.get_parent() == nullptr ? "" : parent.get_name() + " ";
  invocation.job_commands->by_name[group + command.get_name()] = {
      [declare](CLI::App& app, JobArgs& args) { declare(app, args.emplace<Args>()); },
      [run](const JobArgs& args, Session& session) { return run(std::get<Args>(args), session); }};
}

inline CLI::Option* AddTimeoutOption(CLI::App& app, std::optional<double>& seconds) {
  return AddValue(app, "--timeout", "SECONDS", seconds, ParseSeconds,
                  "For the work, or each job (default: none, or with --server the daemon's)");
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

inline CLI::Option* AddRepeatable(CLI::App& app, const std::string& name,
                                  const std::string& value_name, std::vector<std::string>& target,
                                  const std::string& help, ValueForm form = ValueForm::kText) {
  const auto assign = [&target](const std::vector<std::string>& texts) { target = texts; };
  return Repeating(AddSetter(app, {name, form, assign}, value_name, help));
}

inline void DeclareOperator(CLI::App& app, OperatorArgs& args, const std::string& arguments_help,
                            ValueForm arguments_form = ValueForm::kType) {
  AddText(app, "OPERATOR", "", args.name, "DOMAIN.OP, such as nn.CONV")->required();
  AddRepeatable(app, "ARGUMENTS", "", args.arguments, arguments_help, arguments_form);
  AddRepeatable(app, "--attr", "NAME=JSON", args.attributes, "An attribute, such as pads=[1,1]",
                ValueForm::kNamedJson);
  AddVersionOption(app, args.version);
  AddValue(app, "--opset", "N", args.opset, ParseCount,
           "Ignore descriptions with a later since_version");
  AddValue(app, "--results", "N", args.result_count, ParseCount,
           "How many results, where the operator lets the caller choose");
}

// Adds a repeatable option of NAME=VALUE, whose texts `parse` turns into `target` together.
template <typename T, typename Parse>
void AddValues(CLI::App& app, const std::string& name, const std::string& value_name, T& target,
               Parse parse, const std::string& help, ValueForm form = ValueForm::kNamedRange) {
  const auto assign = [&target, parse](const auto& texts) { target = parse(texts); };
  Repeating(AddSetter(app, {name, form, assign}, value_name, help));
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
