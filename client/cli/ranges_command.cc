// einloom ranges: finds whether a model can give NaN or Inf, and writes the files that show it.

#include <array>
#include <filesystem>

#include "base/refuse.h"
#include "client/cli/commands.h"
#include "client/cli/json_line.h"
#include "client/cli/model_output.h"
#include "client/cli/naming_file.h"
#include "client/cli/progress.h"
#include "client/cli/ranges_page.h"
#include "client/cli/ranges_text.h"
#include "client/cli/timeout.h"
#include "client/cpp/arrays/read_array.h"
#include "client/cpp/arrays/write_npz.h"

namespace einloom {
namespace {

namespace fs = std::filesystem;

using Fields = std::vector<JsonField>;

// No file that is written replaces one that is read, or another. Only -o may replace the model.
void CheckPaths(const RangesArgs& args, const ModelSource& source) {
  std::map<fs::path, std::string_view> taken;
  const auto claim = [&](const std::string& path, std::string_view what) {
    const auto [entry, is_new] = taken.emplace(ResolveOutputPath(path), what);
    // A device, such as /dev/null, is not replaced.
    std::error_code ignored;
    if (!is_new && !fs::is_character_file(entry->first, ignored)) {
      Refuse("can't write {}: it is {}", path, entry->second);
    }
  };
  if (args.samples) claim(*args.samples, "the samples");
  const std::vector<fs::path> data_files = DataFilesOf(args.model, source);
  if (args.output) {
    CheckOriginalSurvives(args.model, source, *args.output);
    claim(*args.output, "the converted model");
    if (!data_files.empty()) claim(*args.output + ".data", "a part of the converted model");
  }
  taken.emplace(ResolveOutputPath(args.model), "the model");
  for (const fs::path& file : data_files) taken.emplace(file, "a part of the model");
  if (args.witness) {
    if (args.witness->ends_with(".npy")) {
      Refuse("can't write {}: a witness has an array for each input, so name an .npz file",
             *args.witness);
    }
    claim(*args.witness, "the witness");
  }
  if (args.report) claim(*args.report, "the report");
}

void WriteWitness(const RangesReport& report, OutputFile& file, MemoryBudget& budget) {
  std::vector<NamedArray> arrays;
  arrays.reserve(report.witness.size());
  for (const auto& [name, tensor] : report.witness) arrays.push_back({name, tensor});
  WriteNpz(arrays, file, budget);
}

RangesResult Analyse(const RangesArgs& args, Session& session) {
  Service& client = session.client();
  Progress progress(session.title());
  const ModelSource source = OpenModel(args.model);
  CheckPaths(args, source);
  // Opened now, so that a wrong path fails before the work.
  std::optional<OutputFile> trial;
  std::optional<OutputFile> witness;
  std::optional<OutputFile> page;
  if (args.output) trial.emplace(*args.output, progress.context());
  if (args.witness) witness.emplace(*args.witness, progress.context());
  if (args.report) page.emplace(*args.report, progress.context());

  RangesRequest request = args.request;
  request.convert = args.output.has_value();
  if (args.samples) {
    progress.Begin("reading");
    ArrayReader reader;
    for (const std::string& name : reader.List(*args.samples)) {
      request.samples.push_back(
          {name, reader.ReadNamed(*args.samples, name, &client.budget(), progress.context())});
    }
    if (request.samples.empty()) Refuse("--samples: {} has no arrays", *args.samples);
  }
  progress.Begin("analysing");
  AnalysedModel analysed = WithinTimeout(
      "the analysis", session, InterruptibleContext(), [&](const CallContext& context) {
        return NamingFile(args.model,
                          [&] { return client.AnalyseRanges(source, request, context); });
      });
  progress.context().ThrowIfStopped();

  progress.Begin("writing");
  const RangesResult& result = analysed.result;
  if (result.report.verdict != Verdict::kDefect) witness.reset();
  if (witness) WriteWitness(result.report, *witness, client.budget());
  if (page) page->Write(RangesPage(fs::path(args.model).filename(), request, result));
  if (args.output) {
    if (!analysed.converted || !result.mixed) {
      throw Error(ErrorCode::kInternal, "the analysis gave no converted model");
    }
    SaveModel(*analysed.converted, *args.output);
  }
  if (witness) witness->Commit();
  if (page) page->Commit();
  return std::move(analysed.result);
}

template <typename Enum>
JsonValue NameOf(Enum value, const std::array<std::string_view, 3>& names) {
  return names.at(static_cast<size_t>(value));
}

Fields FieldsOfRange(const ValueRange& range) {
  return {{"lo", range.lo}, {"hi", range.hi}, {"may_be_nan", range.may_be_nan}};
}

Fields FieldsOfStep(const Finding::Link& step) {
  return {{"node", TextOrNull(step.node)},
          {"op_type", TextOrNull(step.op_type)},
          {"tensor", step.tensor},
          {"range", ToJsonText(FieldsOfRange(step.range))}};
}

Fields FieldsOfFinding(const Finding& finding) {
  return {{"node", finding.node},
          {"op_type", finding.op_type},
          {"tensor", finding.tensor},
          {"status", NameOf(finding.status, {"defect", "suspect", "too_loose"})},
          {"cause", finding.cause},
          {"reason", finding.reason},
          {"chain", JsonList(finding.chain, FieldsOfStep)},
          {"reach", NameOf(finding.reach, {"masked", "may_reach", "reaches"})}};
}

Fields FieldsOfTensor(const TensorRange& tensor) {
  Fields fields = FieldsOfRange(tensor.range);
  fields.emplace_back("node", TextOrNull(tensor.node));
  fields.emplace_back("dtype", tensor.dtype ? JsonValue(DTypeName(*tensor.dtype)) : nullptr);
  fields.emplace_back("constant", tensor.constant);
  if (tensor.seen) fields.emplace_back("seen", ToJsonText(FieldsOfRange(*tensor.seen)));
  return fields;
}

Fields FieldsOfAssumption(const Assumption& it) {
  std::vector<std::string> dims = it.dims;
  dims.resize(it.shape.size());
  return {{"name", it.range.name},        {"lo", it.range.lo}, {"hi", it.range.hi},
          {"dtype", DTypeName(it.dtype)}, {"shape", it.shape}, {"dims", JsonList(dims, TextOrNull)},
          {"weight", it.weight}};
}

Fields FieldsOfReport(const RangesReport& report) {
  Fields tensors;
  for (const TensorRange& tensor : report.tensors) {
    tensors.emplace_back(tensor.name, ToJsonText(FieldsOfTensor(tensor)));
  }
  Fields sizes;
  for (const auto& [name, range] : report.dim_ranges) {
    sizes.emplace_back(name, ToJsonText(Fields{{"lo", range.lo}, {"hi", range.hi}}));
  }
  return {{"verdict", NameOf(report.verdict, {"safe", "defect", "unknown"})},
          {"assumptions", JsonList(report.assumptions, FieldsOfAssumption)},
          {"dim_ranges", ToJsonText(sizes)},
          {"findings", JsonList(report.findings, FieldsOfFinding)},
          {"tensors", ToJsonText(tensors)},
          {"witness", JsonList(report.witness, FieldsOfArray)},
          {"bounds_seconds", report.bounds_seconds},
          {"search_seconds", report.search_seconds}};
}

Fields FieldsOfKept(const KeptNode& it) {
  return {{"node", it.node}, {"op_type", it.op_type}, {"reason", it.reason}, {"proved", it.proved}};
}

Fields FieldsOfError(const OutputError& it) {
  return {{"name", it.name}, {"absolute", it.absolute}, {"relative", it.relative}};
}

Fields FieldsOfNodeError(const NodeError& it) {
  return {{"node", it.node},   {"op_type", it.op_type},
          {"kept", it.kept},   {"multiply_adds", it.multiply_adds},
          {"error", it.error}, {"added", it.added}};
}

Fields FieldsOfAccuracy(const Accuracy& it) {
  return {{"tolerance", it.tolerance},
          {"met", it.met},
          {"samples", it.samples},
          {"trials", it.trials},
          {"trial_errors", JsonList(it.trial_errors, FieldsOfError)},
          {"converted_share", it.converted_share},
          {"nodes", JsonList(it.nodes, FieldsOfNodeError)}};
}

void PrintJson(const RangesResult& result) {
  Fields fields = FieldsOfReport(result.report);
  fields.emplace_back("keep_float32", JsonList(result.keep_float32, FieldsOfKept));
  fields.emplace_back(
      "mixed", result.mixed ? JsonValue(ToJsonText(FieldsOfReport(*result.mixed))) : nullptr);
  fields.emplace_back("errors", JsonList(result.errors, FieldsOfError));
  fields.emplace_back("accuracy", result.accuracy
                                      ? JsonValue(ToJsonText(FieldsOfAccuracy(*result.accuracy)))
                                      : nullptr);
  fields.emplace_back("passes", result.passes);
  PrintJsonLine(fields);
}

}  // namespace

ExitStatus RunRanges(const RangesArgs& args, Session& session) {
  CheckMaxBlocks(args.request.max_blocks);
  const RangesResult result = Analyse(args, session);
  session.PrintReport([&] { PrintJson(result); }, [&] { PrintRanges(args, result); });
  return result.passes ? ExitStatus::kDone : ExitStatus::kJobFailed;
}

}  // namespace einloom
