#include "client/cli/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <climits>
#include <memory>

#include "client/cli/console.h"
#include "client/cli/flag_values.h"
#include "engine/core/byte_size.h"
#include "engine/core/error.h"

namespace einloom {
namespace {

// CLI11 would take the expression "->" for a flag, so it travels behind a character that no real
// argument can hold.
constexpr char kShield = '\0';

std::string Unshielded(std::string text) {
  std::erase(text, kShield);
  return text;
}

// Adds an option or a positional whose text `parse` turns into `target`.
template <typename T, typename Parse>
CLI::Option* AddValue(CLI::App& app, const std::string& name, const std::string& value_name,
                      T& target, Parse parse, const std::string& help) {
  const auto assign = [&target, parse, name](const std::string& text) {
    try {
      target = parse(Unshielded(text));
    } catch (const Error& error) {
      throw Error(error.code(), name + ": " + error.what());
    }
  };
  return app.add_option_function<std::string>(name, assign, help)->type_name(value_name);
}

template <typename T>
CLI::Option* AddText(CLI::App& app, const std::string& name, const std::string& value_name,
                     T& target, const std::string& help) {
  return AddValue(app, name, value_name, target, Unshielded, help);
}

int ParseThreads(std::string_view text) {
  return static_cast<int>(std::min<int64_t>(ParseCount(text), INT_MAX));
}

DrawingFormat ParseDrawingFormat(const std::string& text) {
  if (text == "text") return DrawingFormat::kText;
  if (text == "dot") return DrawingFormat::kDot;
  if (text == "svg") return DrawingFormat::kSvg;
  throw Error(ErrorCode::kInvalidArgument, "'" + text + "' is not text, dot or svg");
}

void AddGlobalOptions(CLI::App& app, GlobalOptions& options) {
  AddText(app, "--server", "ADDRESS", options.server, "Use the einloomd at HOST:PORT or unix:PATH");
  AddText(app, "--store", "FILE", options.store, "Where plans are kept");
  AddValue(app, "--threads", "N", options.threads, ParseThreads, "Threads (default: every core)");
  app.add_flag_callback("--json", [&] { options.json = true; }, "Print one JSON object a line");
}

void AddPlanOptions(CLI::App& app, PlanOptions& options) {
  AddValue(app, "--memory-limit", "SIZE", options.memory_limit_bytes, ParseByteSize,
           "For operands, intermediates and result: 512MiB, 2GB or none");
  AddValue(app, "--minimize", "GOAL", options.minimize, ParseObjective,
           "time (default), flops or size");
  AddValue(app, "--search-seconds", "S", options.search_seconds, ParseSeconds,
           "How long to search for a path");
  app.add_flag_callback(
      "--no-layout", [&] { options.optimize_layout = false; }, "Switch the layout pass off");
}

CLI::Option* AddPathOption(CLI::App& app, PlanOptions& options) {
  return AddValue(app, "--path", "PATH", options.path, ParsePath,
                  "Contract in this order, such as [(1,2),(0,1)]");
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

void DeclareEinsum(CLI::App& app, EinsumArgs& args) {
  AddText(app, "EXPR", "", args.expression, "An expression such as ij,jk->ik")->required();
  auto* inputs = app.add_option("FILES", args.inputs, "Operands: A.npy, or FILE.npz:NAME");
  inputs->type_name("");
  AddText(app, "-o,--output", "FILE", args.output, "Write the result as .npy (default: show it)");
  auto* shapes = AddValue(app, "--shapes", "SHAPES", args.shapes, ParseShapes,
                          "Use random operands, such as 2x3,3x4");
  shapes->excludes(inputs);
  AddValue(app, "--dtype", "TYPE", args.dtype, ParseDType, "Their type (default: float32)")
      ->needs(shapes);
  AddValue(app, "--seed", "N", args.seed, ParseCount, "Their seed (default: 0)")->needs(shapes);
  AddValue(app, "--result-dtype", "TYPE", args.result_dtype, ParseDType,
           "The result's type (default: the operands', promoted)");
  AddValue(app, "--conjugate", "I,J", args.conjugated, ParseCounts,
           "Conjugate these operands, counted from 0");
  AddValue(app, "--alpha", "X", args.alpha, ParseComplex, "Scale the contraction: 2, or 1-2j");
  auto* add_to = AddText(app, "--add-to", "FILE", args.add_to, "Add this array, times beta");
  AddValue(app, "--beta", "X", args.beta, ParseComplex, "Its scale (default: 1)")->needs(add_to);
  AddPathOption(app, args.options);
  AddPlanOptions(app, args.options);
}

void DeclareBatch(CLI::App& app, BatchArgs& args) {
  AddText(app, "JOBS", "", args.jobs, "JSON Lines of {name, expr, inputs, output}")->required();
  AddPlanOptions(app, args.options);
}

void DeclarePlan(CLI::App& app, PlanArgs& args) {
  auto* expression = AddText(app, "EXPR", "", args.expression, "An expression such as ij,jk->ik");
  auto* shapes = AddValue(app, "--shapes", "SHAPES", args.shapes, ParseShapes,
                          "The operands' shapes, such as 2x3,3x4");
  expression->needs(shapes);
  auto* dtype =
      AddValue(app, "--dtype", "TYPE", args.dtype, ParseDType, "Their type (default: float32)");
  auto* path = AddPathOption(app, args.options);
  AddText(app, "--jobs", "FILE", args.jobs, "JSON Lines of {name, expr, shapes, dtype}")
      ->excludes(expression, shapes, dtype, path);
  AddValue(app, "--format", "FORMAT", args.format, ParseDrawingFormat,
           "text (default), dot or svg");
  AddPlanOptions(app, args.options);
}

void DeclareBench(CLI::App& app, BenchArgs& args) {
  app.add_option("JOBS", args.jobs, "JSON Lines of {name, expr, shapes, dtype}")
      ->type_name("")
      ->required();
  AddText(app, "--only", "REGEX", args.only, "Only the jobs whose names match");
  AddValue(app, "--min-seconds", "S", args.min_seconds, ParseSeconds,
           "How long to repeat each job (default: 1)");
  AddPlanOptions(app, args.options);
}

void AddCacheCommands(CLI::App& cache, Invocation& invocation) {
  cache.require_subcommand(1);
  cache.add_subcommand("list", "Show the stored plans")->callback([&] {
    invocation.run = RunCacheList;
  });
  cache.add_subcommand("clear", "Remove them")->callback([&] { invocation.run = RunCacheClear; });
}

Invocation Printing(const std::string& text) {
  return {.run = [text](Session&) {
    PrintLines(text);
    return ExitStatus::kDone;
  }};
}

}  // namespace

Invocation ParseCommandLine(std::vector<std::string> arguments) {
  Invocation invocation;
  CLI::App app("Contracts tensors, in this process or through einloomd.", "einloom");
  app.fallthrough();  // Commands inherit it, which lets global options follow them.
  app.require_subcommand(0, 1);
  app.footer("Every command takes --server, --store, --threads and --json.");
  app.set_version_flag("--version", "einloom " + Version());
  AddGlobalOptions(app, invocation.options);
  AddCommand(*app.add_subcommand("einsum", "Contract arrays"), invocation, DeclareEinsum,
             RunEinsum);
  AddCommand(*app.add_subcommand("batch", "Contract the arrays of each job in a file"), invocation,
             DeclareBatch, RunBatch);
  AddCommand(*app.add_subcommand("plan", "Show how an expression would be contracted"), invocation,
             DeclarePlan, RunPlan);
  AddCommand(*app.add_subcommand("bench", "Time jobs on random operands"), invocation, DeclareBench,
             RunBench);
  AddCacheCommands(*app.add_subcommand("cache", "List or clear the stored plans"), invocation);

  for (std::string& argument : arguments) {
    if (argument.starts_with("->")) argument.insert(0, 1, kShield);
  }
  std::ranges::reverse(arguments);  // As CLI11 wants them.
  try {
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return Printing(app.help());
  } catch (const CLI::CallForVersion& version) {
    return Printing(version.what());
  } catch (const CLI::ParseError& error) {
    throw Error(ErrorCode::kInvalidArgument, std::string(error.what()) + "; see --help");
  }
  if (!invocation.run) {
    throw Error(ErrorCode::kInvalidArgument,
                "give a command: einsum, batch, plan, bench or cache; see --help");
  }
  return invocation;
}

}  // namespace einloom
