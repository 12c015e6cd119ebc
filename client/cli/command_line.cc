#include "client/cli/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <climits>
#include <map>
#include <memory>

#include "client/cli/console.h"
#include "client/cli/flag_values.h"
#include "client/cli/naming_file.h"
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
  if (text == "stablehlo") return DrawingFormat::kStableHlo;
  throw Error(ErrorCode::kInvalidArgument, "'" + text + "' is not text, dot, svg or stablehlo");
}

CallMode ParseCallMode(const std::string& text) {
  if (text == "compile") return CallMode::kCompile;
  if (text == "compute") return CallMode::kCompute;
  throw Error(ErrorCode::kInvalidArgument, "'" + text + "' is not compile or compute");
}

RewriteStage ParseStage(const std::string& text) {
  if (text == "tree") return RewriteStage::kTree;
  if (text == "layout") return RewriteStage::kLayout;
  if (text == "matmul") return RewriteStage::kMatMul;
  throw Error(ErrorCode::kInvalidArgument, "'" + text + "' is not tree, layout or matmul");
}

Runtime ParseRuntime(const std::string& text) {
  if (text == "onnxruntime") return Runtime::kOnnxRuntime;
  if (text == "einloom") return Runtime::kEinloom;
  throw Error(ErrorCode::kInvalidArgument, "'" + text + "' is not onnxruntime or einloom");
}

DType ParseHalfType(const std::string& text) {
  if (text == "float16" || text == "bfloat16") return ParseDType(text);
  throw Error(ErrorCode::kInvalidArgument, "'" + text + "' is not float16 or bfloat16");
}

void AddGlobalOptions(CLI::App& app, GlobalOptions& options) {
  AddText(app, "--server", "ADDRESS", options.server, "Use the einloomd at HOST:PORT or unix:PATH");
  AddText(app, "--store", "FILE", options.store, "Where plans and domains are kept");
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
           "text (default), dot, svg or stablehlo");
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

void AddVersionOption(CLI::App& app, int64_t& version) {
  AddValue(app, "--version", "N", version, ParseCount,
           "This registration of the domain (default: the latest)");
}

void DeclareDomainFile(CLI::App& app, DomainArgs& args) {
  AddText(app, "FILE", "", args.subject, "A description: .py or .json")->required();
}

void DeclareDomainName(CLI::App& app, DomainArgs& args) {
  AddText(app, "NAME", "", args.subject, "A registered domain")->required();
}

void DeclareDomainCheck(CLI::App& app, DomainArgs& args) {
  DeclareDomainFile(app, args);
  AddText(app, "--master", "FILE", args.master, "Check its opcodes against this file too");
}

void DeclareDomainShow(CLI::App& app, DomainArgs& args) {
  DeclareDomainName(app, args);
  AddVersionOption(app, args.version);
}

void DeclareDomainGen(CLI::App& app, DomainArgs& args) {
  AddText(app, "DOMAIN", "", args.subject, "A .py or .json file, or a registered name")->required();
  AddText(app, "-o,--output", "DIR", args.folder, "Where to write the files")->required();
  AddText(app, "--namespace", "NS", args.cpp_namespace, "Such as acme::nn (default: its name)");
  AddText(app, "--master", "FILE", args.master, "Keep the opcodes in this file, which only grows");
  AddVersionOption(app, args.version);
}

void DeclareDomainExport(CLI::App& app, DomainArgs& args) {
  app.add_option("NAME", args.subjects, "Registered domains (default: all)")->type_name("");
  AddText(app, "-o,--output", "DIR", args.folder, "Where to write the files")->required();
}

void DeclareDomainImport(CLI::App& app, DomainArgs& args) {
  app.add_option("PATH", args.subjects, "Exported domains, or folders of them")
      ->type_name("")
      ->required();
}

void AddDomainCommands(CLI::App& domain, Invocation& invocation) {
  domain.require_subcommand(1);
  AddCommand(*domain.add_subcommand("register", "Add a domain, or a new version of one"),
             invocation, DeclareDomainFile, RunDomainRegister);
  AddCommand(*domain.add_subcommand("check", "Report what registering would refuse"), invocation,
             DeclareDomainCheck, RunDomainCheck);
  domain.add_subcommand("list", "List the registered domains")->callback([&] {
    invocation.run = RunDomainList;
  });
  AddCommand(*domain.add_subcommand("show", "Show a domain's operators"), invocation,
             DeclareDomainShow, RunDomainShow);
  AddCommand(*domain.add_subcommand("gen", "Write a domain as C++ and Markdown"), invocation,
             DeclareDomainGen, RunDomainGen);
  AddCommand(*domain.add_subcommand("export", "Write domains to files, with all their versions"),
             invocation, DeclareDomainExport, RunDomainExport);
  AddCommand(*domain.add_subcommand("import", "Add exported versions that the store lacks"),
             invocation, DeclareDomainImport, RunDomainImport);
  AddCommand(*domain.add_subcommand("remove", "Delete all versions of a domain"), invocation,
             DeclareDomainName, RunDomainRemove);
}

// It takes one value each time, so that positionals may follow it.
void AddRepeatable(CLI::App& app, const std::string& name, const std::string& value_name,
                   std::vector<std::string>& target, const std::string& help) {
  app.add_option(name, target, help)->type_name(value_name)->allow_extra_args(false);
}

void DeclareOperator(CLI::App& app, OperatorArgs& args, const std::string& arguments_help) {
  AddText(app, "OPERATOR", "", args.name, "DOMAIN.OP, such as NN.CONV")->required();
  app.add_option("ARGUMENTS", args.arguments, arguments_help)->type_name("");
  AddRepeatable(app, "--attr", "NAME=JSON", args.attributes, "An attribute, such as pads=[1,1]");
  AddVersionOption(app, args.version);
  AddValue(app, "--opset", "N", args.opset, ParseCount,
           "Ignore descriptions with a later since_version");
  AddValue(app, "--results", "N", args.result_count, ParseCount,
           "How many results, where the operator lets the caller choose");
}

void DeclareInfer(CLI::App& app, InferArgs& args) {
  DeclareOperator(app, args.op, "Such as Nx3x?, int64:4, a constant =[2,-1] or @FILE, or none");
  AddValue(app, "--dtype", "TYPE", args.dtype, ParseDType,
           "Of arguments that name no type (default: float32)");
}

template <typename Args>
void AddRunOptions(CLI::App& app, Args& args) {
  AddValue(app, "--mode", "MODE", args.mode, ParseCallMode, "compile (default) or compute");
  AddValue(app, "--repeat", "N", args.repeat, ParseCount, "Run it N more times, and time the best");
  AddValue(app, "--timeout", "SECONDS", args.timeout_seconds, ParseSeconds,
           "For all the runs (default: 60, or the daemon's)");
}

void DeclareCall(CLI::App& app, CallArgs& args) {
  DeclareOperator(app, args.op, "A.npy, FILE.npz:NAME, or none to leave one out");
  AddRepeatable(app, "-o,--output", "FILE", args.outputs,
                "An .npy for each result, or one .npz (default: show them)");
  AddRunOptions(app, args);
}

void DeclareRun(CLI::App& app, RunArgs& args) {
  AddText(app, "MODEL", "", args.model, "An .onnx file")->required();
  AddText(app, "--inputs", "FILE", args.input_archive, "An .npz of arrays named as the inputs are");
  AddRepeatable(app, "--input", "NAME=FILE", args.inputs, "One input: A.npy, or FILE.npz:NAME");
  AddText(app, "-o", "FILE", args.archive, "Write the outputs as .npz (default: show them)");
  AddRepeatable(app, "--output", "NAME", args.options.outputs,
                "Return this tensor of the graph (default: its outputs)");
  app.add_flag("--find-non-finite", args.options.find_non_finite,
               "Name the first node that gives NaN or an infinity, in compute mode");
  app.add_flag("--profile", args.options.profile, "Show the time of each node");
  AddRunOptions(app, args);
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

void AddDimOption(CLI::App& app, std::map<std::string, int64_t>& dims, const std::string& help) {
  AddValues(app, "--dim", "NAME=SIZE", dims, ParseNamedSizes, help);
}

void DeclareOptimize(CLI::App& app, OptimizeArgs& args) {
  AddText(app, "MODEL", "", args.model, "An .onnx file")->required();
  AddText(app, "-o,--output", "FILE", args.output, "Where to write the new model")->required();
  AddValue(app, "--stage", "STAGE", args.options.stage, ParseStage,
           "tree, layout or matmul (default), which leaves no Einsum");
  AddDimOption(app, args.options.dims, "The likely size of a dimension, which stays symbolic");
  app.add_flag("--float16-intermediates", args.options.float16_intermediates,
               "Don't widen reordered float16 contractions, though they may overflow");
  AddValue(app, "--timeout", "SECONDS", args.timeout_seconds, ParseSeconds,
           "For the rewriting (default: 60, or the daemon's)");
}

void DeclareCompare(CLI::App& app, CompareArgs& args) {
  AddText(app, "A", "", args.first, "An .onnx file")->required();
  AddText(app, "B", "", args.second, "One with the same inputs and outputs")->required();
  AddDimOption(app, args.dims, "The size of a symbolic dimension (default: 8)");
  AddText(app, "--inputs", "FILE", args.input_archive, "An .npz of inputs; the others are random");
  AddValue(app, "--seed", "N", args.seed, ParseCount, "Of the random inputs (default: 0)");
  AddValue(app, "--runtime", "NAME", args.runtime, ParseRuntime,
           "onnxruntime (default) or einloom");
  AddValue(app, "--tolerance", "X", args.tolerance, ParseTolerance,
           "As a share of an output's largest magnitude (default: by its type)");
  AddValue(app, "--min-seconds", "S", args.min_seconds, ParseSeconds,
           "How long to repeat the runs (default: 1)");
  AddValue(app, "--timeout", "SECONDS", args.timeout_seconds, ParseSeconds, "For all the runs");
}

void AddOnnxCommands(CLI::App& onnx, Invocation& invocation) {
  onnx.require_subcommand(1);
  AddCommand(*onnx.add_subcommand("optimize", "Rewrite a model's Einsum nodes"), invocation,
             DeclareOptimize, RunOptimize);
  AddCommand(*onnx.add_subcommand("compare", "Compare the results and times of two models"),
             invocation, DeclareCompare, RunCompare);
}

void AddCapOption(CLI::App& app, int64_t& max_blocks) {
  AddValue(app, "--max-blocks", "N", max_blocks, ParseCount,
           "Merge a tensor's blocks past this many (default: 4096)");
}

void DeclareAbstract(CLI::App& app, AbstractArgs& args) {
  AddText(app, "QUERY", "", args.query, "JSON of {op, attrs, inputs} or {inputs, nodes, outputs}")
      ->required();
  AddCapOption(app, args.max_blocks);
  AddValue(app, "--timeout", "SECONDS", args.timeout_seconds, ParseSeconds,
           "For the query (default: 60, or the daemon's)");
}

void DeclareRanges(CLI::App& app, RangesArgs& args) {
  RangesRequest& request = args.request;
  AddText(app, "MODEL", "", args.model, "An .onnx file")->required();
  AddValues(app, "--input", "NAME=LO:HI", request.inputs, ParseNamedRanges,
            "The values of an input, such as x=-1:1 or x=0:inf");
  AddValues(app, "--weight", "PATTERN=LO:HI", request.weights, ParseNamedRanges,
            "The same for weights, where * stands for any text");
  AddDimOption(app, request.dims, "The size of a named dimension");
  AddValues(app, "--shape", "NAME=SHAPE", request.shapes, ParseNamedShapes,
            "The shape of an input, such as x=1x3");
  auto* as = AddValue(app, "--as", "TYPE", request.as, ParseHalfType,
                      "Analyse it as if converted to float16 or bfloat16");
  AddText(app, "-o,--output", "FILE", args.output,
          "Write the mixed-precision model, whose verdict then sets the exit status")
      ->needs(as);
  AddText(app, "--samples", "FILE", args.samples, "An .npz of real data, named as the inputs are");
  AddText(app, "--witness", "FILE", args.witness, "Write inputs that show a defect, as .npz");
  AddText(app, "--report", "FILE", args.report, "Write a page that plots the ranges, as HTML");
  AddCapOption(app, request.max_blocks);
  AddValue(app, "--search-seconds", "S", request.search_seconds, ParseSeconds,
           "The longest search for a witness (default: 10)");
  AddValue(app, "--timeout", "SECONDS", args.timeout_seconds, ParseSeconds,
           "For the analysis (default: 60, or the daemon's, plus the search)");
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
  CLI::App app("Contracts tensors and runs operators and models, here or through einloomd.",
               "einloom");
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
  AddDomainCommands(
      *app.add_subcommand("domain", "Register, inspect and generate domains of operators"),
      invocation);
  AddCommand(*app.add_subcommand("infer", "Infer the types of an operator's results"), invocation,
             DeclareInfer, RunInfer);
  AddCommand(*app.add_subcommand("call", "Run an operator on arrays"), invocation, DeclareCall,
             RunCall);
  AddCommand(*app.add_subcommand("run", "Run an ONNX model on arrays"), invocation, DeclareRun,
             RunModel);
  AddOnnxCommands(*app.add_subcommand("onnx", "Rewrite and compare ONNX models"), invocation);
  AddCommand(*app.add_subcommand("abstract", "Apply operators to blocks of intervals"), invocation,
             DeclareAbstract, RunAbstract);
  AddCommand(*app.add_subcommand("ranges", "Find whether an ONNX model can give NaN or Inf"),
             invocation, DeclareRanges, RunRanges);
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
                "give a command: einsum, batch, plan, bench, domain, infer, call, run, onnx, "
                "abstract, ranges or cache; see --help");
  }
  return invocation;
}

}  // namespace einloom
