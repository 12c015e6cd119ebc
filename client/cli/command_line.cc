#include "client/cli/command_line.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "base/byte_size.h"
#include "base/refuse.h"
#include "client/cli/console.h"
#include "client/cli/flag_values.h"
#include "client/cli/grammar.h"

namespace einloom {
namespace {

int ParseThreads(std::string_view text) {
  return static_cast<int>(std::min<int64_t>(ParseCount(text), INT_MAX));
}

void AddGlobalOptions(CLI::App& app, GlobalOptions& options) {
  AddText(app, "--server", "ADDRESS", options.server, "Use the einloomd at HOST:PORT or unix:PATH");
  AddText(app, "--store", "FILE", options.store, "Where plans and domains are kept");
  AddValue(app, "--threads", "N", options.threads, ParseThreads, "Threads (default: every core)");
  app.add_flag_callback("--json", [&] { options.json = true; }, "Print one JSON object a line");
  AddTimeoutOption(app, options.timeout_seconds);
  app.add_flag_callback("--tls", [&] { options.tls = true; }, "Reach the daemon over TLS");
  AddText(app, "--tls-ca", "FILE", options.tls_ca, "The same, trusting these certificates alone");
  AddText(app, "--token-file", "FILE", options.token_file,
          "Send the daemon this token (default: $EINLOOM_TOKEN)");
  app.add_flag_callback(
      "--insecure", [&] { options.insecure = true; }, "Send it to another machine without TLS");
}

void AddSemiringOption(CLI::App& app, Semiring& semiring) {
  AddValue(app, "--semiring", "NAME", semiring, ParseSemiring,
           "plus-times (default), max-plus, min-plus or log");
}

void DeclareEinsum(CLI::App& app, EinsumArgs& args) {
  ContractRequest& request = args.request;
  AddText(app, "EXPR", "", request.subscripts, "An expression such as ij,jk->ik")->required();
  auto* inputs =
      AddRepeatable(app, "INPUTS", "", args.inputs,
                    "Operands: A.npy, FILE.npz:NAME or FILE.safetensors:NAME", ValueForm::kFile);
  AddOutput(app, "-o,--output", args.output, "Write the result as .npy (default: show it)");
  auto* shapes = AddValue(app, "--shapes", "SHAPES", args.shapes, ParseShapes,
                          "Use random operands, such as 2x3,3x4");
  shapes->excludes(inputs);
  AddValue(app, "--dtype", "TYPE", args.dtype, ParseDType, "Their type (default: float32)")
      ->needs(shapes);
  AddValue(app, "--seed", "N", args.seed, ParseCount, "Their seed (default: 0)")->needs(shapes);
  AddValue(app, "--result-dtype", "TYPE", request.result_dtype, ParseDType,
           "The result's type (default: the operands', promoted)");
  AddValue(app, "--conjugate", "I,J", args.conjugated, ParseCounts,
           "Conjugate these operands, counted from 0");
  AddValue(app, "--alpha", "X", request.alpha, ParseComplex, "Scale the contraction: 2, or 1-2j");
  auto* add_to = AddText(app, "--add-to", "FILE", args.add_to, "Add this array, times beta");
  AddValue(app, "--beta", "X", request.beta, ParseComplex, "Its scale (default: 1)")->needs(add_to);
  app.add_flag_callback(
         "--exponent", [&] { request.separate_exponent = true; },
         "Give the result as a mantissa and a power of 2")
      ->excludes(add_to);
  AddSemiringOption(app, request.semiring);
  auto* gradients = AddOutput(app, "--gradients", args.gradients,
                              "Write the operands' gradients as .npz, named 0, 1 and so on");
  gradients->excludes(add_to);
  AddValue(app, "--wrt", "I,J", args.wrt, ParseCounts, "Only those of these operands")
      ->needs(gradients);
  AddText(app, "--cotangent", "FILE", args.cotangent,
          "The weight of each element of the result (default: 1)")
      ->needs(gradients);
  AddOwnPlanOptions(app, request.options, args.plan);
  AddValue(app, "--slices", "A:B", request.slices, ParseSliceRange,
           "Run only slices A to B-1 of --plan or --sliced");
  AddPlanOptions(app, request.options);
  AddDumpOption(app, request.dump);
}

void AddBatchCommand(CLI::App& app, Invocation& invocation) {
  const auto shared = std::make_shared<BatchArgs>(BatchArgs{.commands = invocation.job_commands});
  BatchArgs& args = *shared;
  AddText(app, "JOBS", "", args.jobs, "JSON Lines, each with a command and its options")
      ->required();
  app.add_flag_callback("--resume", [&] { args.resume = true; }, "Skip the jobs that are done");
  AddPlanOptions(app, args.options);
  app.callback([&invocation, shared] {
    invocation.run = [shared](Session& session) { return RunBatch(*shared, session); };
  });
}

void DeclarePlan(CLI::App& app, PlanArgs& args) {
  auto* expression = AddText(app, "EXPR", "", args.expression, "An expression such as ij,jk->ik");
  auto* shapes = AddValue(app, "--shapes", "SHAPES", args.shapes, ParseShapes,
                          "The operands' shapes, such as 2x3,3x4");
  expression->needs(shapes);
  auto* dtype =
      AddValue(app, "--dtype", "TYPE", args.dtype, ParseDType, "Their type (default: float32)");
  const auto [path, plan] = AddOwnPlanOptions(app, args.options, args.plan);
  AddText(app, "--jobs", "FILE", args.jobs, "JSON Lines of {name, expr, shapes, dtype}")
      ->excludes(expression, shapes, dtype, path, plan);
  using enum DrawingFormat;
  const auto formats = OneOf<DrawingFormat>(
      {{"text", kText}, {"dot", kDot}, {"svg", kSvg}, {"stablehlo", kStableHlo}});
  AddValue(app, "--format", "FORMAT", args.format, formats,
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
  AddSemiringOption(app, args.semiring);
  app.add_flag_callback(
      "--gradients", [&] { args.gradients = true; }, "Make all operands' gradients too");
  AddPlanOptions(app, args.options);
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
  AddJobCommand(*domain.add_subcommand("register", "Add a domain, or a new version of one"),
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
  Invocation invocation{.job_commands = std::make_shared<JobCommands>()};
  CLI::App app("Contracts tensors and runs operators and models, here or through einloomd.",
               "einloom");
  app.fallthrough();  // Commands inherit it, which lets global options follow them.
  app.require_subcommand(0, 1);
  app.footer(
      "Every command takes --server, --store, --threads, --json and --timeout.\n"
      "With --server, it also takes --tls, --tls-ca, --token-file and --insecure.");
  app.set_version_flag("--version", "einloom " + Version());
  AddGlobalOptions(app, invocation.options);
  AddJobCommand(*app.add_subcommand("einsum", "Contract arrays"), invocation, DeclareEinsum,
                RunEinsum);
  AddBatchCommand(*app.add_subcommand("batch", "Run the jobs in a file"), invocation);
  AddCommand(*app.add_subcommand("plan", "Show how an expression would be contracted"), invocation,
             DeclarePlan, RunPlan);
  AddCommand(*app.add_subcommand("bench", "Time jobs on random operands"), invocation, DeclareBench,
             RunBench);
  AddDomainCommands(
      *app.add_subcommand("domain", "Register, inspect and generate domains of operators"),
      invocation);
  AddModelCommands(app, invocation);
  AddCompileCommands(*app.add_subcommand("compile", "Write machine code that runs without einloom"),
                     invocation);
  AddCacheCommands(*app.add_subcommand("cache", "List or clear the stored plans"), invocation);
  app.add_subcommand("status", "Show the version, instruction set, load and cache")->callback([&] {
    invocation.run = RunStatus;
  });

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
    Refuse(std::string(error.what()) + "; see --help");
  }
  if (!invocation.run) {
    Refuse(
        "give a command: einsum, batch, plan, bench, domain, infer, call, run, onnx, "
        "abstract, ranges, compile, cache or status; see --help");
  }
  return invocation;
}

}  // namespace einloom
