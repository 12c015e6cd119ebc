// einloom compile: writes an object file or a shared library, with its C header.

#include <fmt/format.h>

#include <filesystem>
#include <map>

#include "base/output_file.h"
#include "base/refuse.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/json_line.h"
#include "client/cli/model_output.h"
#include "client/cli/naming_file.h"
#include "client/cli/operator_flags.h"
#include "client/cli/plan_file.h"
#include "client/cli/progress.h"
#include "client/cli/timeout.h"

namespace einloom {
namespace {

namespace fs = std::filesystem;

struct Paths {
  std::string code;
  std::string header;
  std::optional<std::string> weights;
};

Paths PathsOf(const CompileArgs& args) {
  const fs::path extension = fs::path(args.output).extension();
  if (extension != ".o" && extension != ".so")
    Refuse("-o {}: name an object file, FILE.o, or a shared library, FILE.so", args.output);
  const auto beside = [&](const char* other) {
    return fs::path(args.output).replace_extension(other).string();
  };
  return {args.output, args.header.value_or(beside(".h")),
          args.settings.separate_weights ? std::optional(beside(".weights")) : std::nullopt};
}

// No file that is written replaces one that is read, or another.
void CheckPaths(const CompileArgs& args, const Paths& paths, const CompileRequest& request) {
  std::map<fs::path, std::string_view> taken;
  if (args.model && request.model) {
    taken.emplace(ResolveOutputPath(*args.model), "the model");
    for (const fs::path& file : DataFilesOf(*args.model, *request.model))
      taken.emplace(file, "a part of the model");
  }
  if (args.plan) taken.emplace(ResolveOutputPath(*args.plan), "the plan");
  for (const std::string& text : args.op.arguments) {
    if (text.starts_with('@')) taken.emplace(ResolveOutputPath(text.substr(1)), "a constant");
  }
  const auto claim = [&](const std::string& path, std::string_view what) {
    const auto [entry, is_new] = taken.emplace(ResolveOutputPath(path), what);
    if (!is_new) Refuse("can't write {}: it is {}", path, entry->second);
  };
  claim(paths.code, "the code");
  claim(paths.header, "the header");
  if (paths.weights) claim(*paths.weights, "the weights");
}

CompileRequest RequestOf(const CompileArgs& args, MemoryBudget& budget) {
  CompileRequest request{args.settings};
  const fs::path output = args.output;
  const bool is_shared = output.extension() == ".so";
  request.settings.format = is_shared ? CodeFormat::kSharedLibrary : CodeFormat::kObject;
  if (request.settings.name.empty()) {
    const std::string stem = output.stem();
    request.settings.name = stem.substr(is_shared && stem.starts_with("lib") ? 3 : 0);
  }
  std::vector<std::optional<registry::TensorType>> types;
  types.reserve(args.op.arguments.size());
  for (const std::string& text : args.op.arguments)
    types.push_back(ParseArgumentType(text, args.dtype, budget));
  if (args.model) {
    request.model = OpenModel(*args.model);
  } else if (args.expression) {
    request.einsum = {*args.expression, std::move(types), args.options};
    if (args.plan) PlanFile(*args.plan).ApplyTo(*request.einsum);
  } else {
    request.op = {ParseOperatorUse(args.op, budget), std::move(types)};
  }
  return request;
}

CompiledCode Compile(const CompileArgs& args, const Paths& paths, Session& session) {
  Service& client = session.client();
  Progress progress(session.title());
  const CompileRequest request = RequestOf(args, client.budget());
  CheckPaths(args, paths, request);
  // Opened now, so that a wrong path fails before the work.
  OutputFile code(paths.code, progress.context());
  OutputFile header(paths.header, progress.context());
  std::optional<OutputFile> weights;
  if (paths.weights) weights.emplace(*paths.weights, progress.context());

  progress.Begin("compiling");
  CompiledCode made = WithinTimeout(
      "the compiling", session, InterruptibleContext(), [&](const CallContext& context) {
        const auto compile = [&] { return client.Compile(request, context); };
        return args.model ? NamingFile(*args.model, compile) : compile();
      });
  progress.Begin("writing");
  code.Write(made.code.view);
  header.Write(made.header);
  if (weights) weights->Write(made.weights.view);
  // The code comes last, since a build takes it for the sign that all are there.
  if (weights) weights->Commit();
  header.Commit();
  code.Commit();
  return made;
}

}  // namespace

std::vector<std::string> FilesWrittenBy(const CompileArgs& args) {
  const Paths paths = PathsOf(args);
  std::vector<std::string> files = {paths.code, paths.header};
  if (paths.weights) files.push_back(*paths.weights);
  return files;
}

ExitStatus RunCompile(const CompileArgs& args, Session& session) {
  const Paths paths = PathsOf(args);
  const CompiledCode made = Compile(args, paths, session);
  const auto json = [&] {
    PrintJsonLine({{"name", made.name},
                   {"cpu", made.cpu},
                   {"code", paths.code},
                   {"header", paths.header},
                   {"weights", TextOrNull(paths.weights.value_or(""))},
                   {"code_bytes", std::ssize(made.code.view)},
                   {"weights_bytes", std::ssize(made.weights.view)}});
  };
  session.PrintReport(json, [&] {
    PrintLine(fmt::format("Compiled {} for {}: {}, {}{}", made.name, made.cpu, paths.code,
                          paths.header, paths.weights ? ", " + *paths.weights : ""));
  });
  return ExitStatus::kDone;
}

}  // namespace einloom
