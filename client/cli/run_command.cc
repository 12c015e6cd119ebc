// einloom run: runs an ONNX model on files.

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/refuse.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/json_line.h"
#include "client/cli/naming_file.h"
#include "client/cli/profile_table.h"
#include "client/cli/progress.h"
#include "client/cli/summary.h"
#include "client/cli/timeout.h"
#include "client/cpp/arrays/read_array.h"
#include "client/cpp/arrays/write_npz.h"

namespace einloom {
namespace {

void OpenOutput(const RunArgs& args, const CallContext& context, std::optional<OutputFile>& file) {
  if (!args.archive) return;
  const std::string& path = *args.archive;
  if (path.ends_with(".npy") || path.find(".npz:") != std::string::npos) {
    Refuse("can't write " + path + ": the outputs go together by name, so name an .npz file");
  }
  if (ResolveOutputPath(path) == ResolveOutputPath(args.model)) {
    Refuse("can't write " + path + ": it is the model");
  }
  file.emplace(path, context);
}

std::shared_ptr<const LoadedModel> Load(const std::string& path, const ModelSource& source,
                                        Service& client, const CallContext& context) {
  return NamingFile(path, [&] { return client.LoadModel(source, context); });
}

// Where NAME ends in NAME=FILE. Both may hold "=", so the model's inputs decide, and for one that
// has a default, and so is not listed, the file system does.
size_t EndOfName(const std::string& text, const ModelSignature& signature) {
  std::optional<size_t> listed;
  std::optional<size_t> before_file;
  const size_t first = text.find('=');
  if (first == std::string::npos) Refuse("--input: '" + text + "' is not NAME=FILE");
  for (size_t at = first; at != std::string::npos; at = text.find('=', at + 1)) {
    if (std::ranges::count(signature.inputs, text.substr(0, at), &graph::TensorInfo::name) != 0) {
      listed = at;
    }
    std::error_code ignored;
    if (!before_file && std::filesystem::exists(text.substr(at + 1), ignored)) before_file = at;
  }
  return listed.value_or(before_file.value_or(first));
}

std::vector<NamedTensor> ReadInputs(const RunArgs& args, const ModelSignature& signature,
                                    MemoryBudget& budget, const CallContext& context) {
  std::vector<NamedTensor> inputs;
  std::set<std::string> given;
  ArrayReader reader;
  for (const std::string& text : args.inputs) {
    const size_t end = EndOfName(text, signature);
    const std::string name = text.substr(0, end);
    if (!given.insert(name).second) Refuse("--input: '" + name + "' is given twice");
    inputs.push_back({name, reader.Read(text.substr(end + 1), &budget, context)});
  }
  if (!args.input_archive) return inputs;
  for (const std::string& name : reader.List(*args.input_archive)) {
    if (given.insert(name).second) {
      inputs.push_back({name, reader.ReadNamed(*args.input_archive, name, &budget, context)});
    }
  }
  return inputs;
}

void Write(const std::vector<NamedTensor>& outputs, OutputFile& file, MemoryBudget& budget) {
  std::vector<NamedArray> arrays;
  std::set<std::string> seen;  // A model may list one tensor twice among its outputs.
  for (const auto& [name, tensor] : outputs) {
    if (seen.insert(name).second) arrays.push_back({name, tensor});
  }
  WriteNpz(arrays, file, budget);
  file.Commit();
}

RunResult Run(const RunArgs& args, Session& session) {
  Service& client = session.client();
  Progress progress(session.title());
  std::optional<OutputFile> file;
  OpenOutput(args, progress.context(), file);
  // Each is read only once, since it may be a pipe.
  const ModelSource source = OpenModel(args.model);
  std::optional<RunRequest> request;
  RunResult result;
  client.AsOnePiece(InterruptibleContext(), [&] {
    progress.Begin("loading");
    const std::shared_ptr<const LoadedModel> model = WithinTimeout(
        "the loading", session, progress.context(),
        [&](const CallContext& context) { return Load(args.model, source, client, context); });
    if (!request) {
      progress.Begin("reading");
      request = {ReadInputs(args, model->signature(), client.budget(), progress.context()),
                 args.options, args.repeat};
      const CallMode usual = args.options.find_non_finite ? CallMode::kCompute : CallMode::kCompile;
      request->options.compile = args.mode.value_or(usual) == CallMode::kCompile;
    }
    progress.Begin("running");
    // The progress of one contraction among many would tell nothing of the whole.
    result =
        WithinTimeout("the model", session, InterruptibleContext(),
                      [&](const CallContext& context) { return model->Run(*request, context); });
  });
  if (file) Write(result.best.outputs, *file, client.budget());
  return result;
}

JsonText JsonNames(const std::vector<std::string>& names) {
  return JsonList(names, [](std::string_view name) { return JsonValue(name); });
}

std::vector<JsonField> FieldsOfEntry(const ProfileEntry& entry) {
  return {{"nodes", JsonNames(entry.nodes)},
          {"operators", JsonNames(entry.operators)},
          {"seconds", entry.seconds}};
}

JsonValue JsonOf(const std::optional<NonFinite>& found) {
  if (!found) return nullptr;
  return ToJsonText(std::vector<JsonField>{
      {"node", found->node}, {"operator", found->op_type}, {"tensor", found->tensor}});
}

void PrintJson(const RunResult& result, const ModelOptions& options) {
  std::vector<JsonField> fields = {{"outputs", JsonList(result.best.outputs, FieldsOfArray)},
                                   {"seconds", result.seconds},
                                   {"first_seconds", result.first_seconds},
                                   {"kernels_compiled", result.kernels_compiled},
                                   {"kernels_loaded", result.kernels_loaded}};
  if (options.find_non_finite) {
    fields.emplace_back("first_non_finite", JsonOf(result.best.first_non_finite));
  }
  if (options.profile) fields.emplace_back("profile", JsonList(result.best.profile, FieldsOfEntry));
  if (options.dump != DumpStage::kNone) fields.emplace_back("dump", result.best.dump);
  PrintJsonLine(fields);
}

void PrintText(const RunResult& result, const RunArgs& args) {
  PrintDump(result.best.dump);
  if (!args.archive) {
    for (const auto& [name, tensor] : result.best.outputs) {
      PrintLine(name + ":");
      PrintLines(Summarize(tensor));
    }
  }
  if (args.options.profile) {
    for (const std::string& line : ProfileTable(result.best.profile)) PrintLine(line);
  }
  if (args.repeat > 0) {
    PrintLine(fmt::format(
        "Best of {}: {:.3g} s. The first run took {:.3g} s; kernels compiled: {}, loaded: {}",
        args.repeat, result.seconds, result.first_seconds, result.kernels_compiled,
        result.kernels_loaded));
  }
  if (const std::optional<NonFinite>& found = result.best.first_non_finite) {
    PrintLine(fmt::format("The first result that is not finite is '{}', of node '{}' ({})",
                          found->tensor, found->node, found->op_type));
  } else if (args.options.find_non_finite) {
    PrintLine("No node is to blame for NaN or an infinity");
  }
}

}  // namespace

ExitStatus RunModel(const RunArgs& args, Session& session) {
  const RunResult result = Run(args, session);
  session.PrintReport([&] { PrintJson(result, args.options); }, [&] { PrintText(result, args); });
  return result.best.first_non_finite ? ExitStatus::kJobFailed : ExitStatus::kDone;
}

}  // namespace einloom
