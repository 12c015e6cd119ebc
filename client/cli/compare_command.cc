// einloom onnx compare: runs two models on the same inputs, and compares their results and times.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <limits>

#include "base/refuse.h"
#include "client/cli/commands.h"
#include "client/cli/compare/difference.h"
#include "client/cli/compare/inputs.h"
#include "client/cli/compare/onnx_runtime.h"
#include "client/cli/console.h"
#include "client/cli/json_line.h"
#include "client/cli/naming_file.h"
#include "client/cli/progress.h"
#include "client/cli/timeout.h"

namespace einloom {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kLeastRounds = 3;

struct ComparedModel {
  std::string path;
  ModelSource source;
  graph::Graph graph;
};

using Pair = std::array<ComparedModel, 2>;

struct Finding {
  std::string name;  // Of an output, or against NumPy, of a model.
  Difference difference;
};

struct Comparison {
  SharedInputs inputs;
  std::vector<Finding> outputs;
  std::vector<Finding> numpy;
  std::array<double, 2> seconds{};
};

ComparedModel Open(const std::string& path, MemoryBudget& budget) {
  const ModelSource source = OpenModel(path);
  return {path, source, NamingFile(path, [&] { return ReadModel(source, &budget).graph; })};
}

std::optional<LoneEinsum> FindLoneEinsum(const graph::Graph& graph,
                                         const std::vector<NamedTensor>& inputs) {
  if (graph.nodes.size() != 1 || graph.outputs.size() != 1) return std::nullopt;
  const graph::Node& node = graph.nodes[0];
  const auto equation = node.attributes.find("equation");
  if (node.op_type != "Einsum" || !node.domain.empty() || equation == node.attributes.end() ||
      !std::holds_alternative<std::string>(equation->second) ||
      node.outputs != std::vector{graph.outputs[0].name}) {
    return std::nullopt;
  }
  LoneEinsum einsum{std::get<std::string>(equation->second)};
  for (const std::string& name : node.inputs) {
    const auto input = std::ranges::find(inputs, name, &NamedTensor::name);
    const auto weight = std::ranges::find(graph.initializers, name, &graph::Initializer::name);
    if (input != inputs.end()) {
      einsum.operands.push_back(input->tensor);
    } else if (weight != graph.initializers.end() && weight->unsupported.empty()) {
      einsum.operands.push_back(weight->tensor);
    } else {
      return std::nullopt;
    }
  }
  return einsum;
}

void CheckNumPyHasTypes(const ComparedModel& model) {
  for (const auto* infos : {&model.graph.inputs, &model.graph.outputs}) {
    const auto found = std::ranges::find(*infos, DType::kBFloat16, &graph::TensorInfo::dtype);
    if (found == infos->end()) continue;
    Refuse("{}: '{}' is bfloat16, which NumPy lacks; use --runtime einloom", model.path,
           found->name);
  }
}

TrialResult RunInEinloom(const Pair& models, const Trial& trial, double min_seconds,
                         Service& client, const CallContext& context) {
  const RunRequest request{trial.inputs, {.outputs = trial.outputs}};
  std::array<std::shared_ptr<const LoadedModel>, 2> loaded;
  TrialResult result;
  for (size_t i = 0; i < models.size(); ++i) {
    NamingFile(models[i].path, [&] {
      loaded[i] = client.LoadModel(models[i].source, context);
      const RunResult first = loaded[i]->Run(request, context);  // It compiles, so it isn't timed.
      for (const auto& output : first.best.outputs) result.outputs[i].push_back(output.tensor);
    });
  }
  result.seconds.fill(std::numeric_limits<double>::infinity());
  const Clock::time_point start = Clock::now();
  const std::chrono::duration<double> least(min_seconds);
  for (int64_t round = 0; round < kLeastRounds || Clock::now() - start < least; ++round) {
    for (size_t i = 0; i < models.size(); ++i) {
      result.seconds[i] = std::min(result.seconds[i], loaded[i]->Run(request, context).seconds);
    }
  }
  return result;
}

Comparison Compare(const CompareArgs& args, Session& session, MemoryBudget& budget) {
  Progress progress;
  progress.Begin("loading");
  const Pair models = {Open(args.first, budget), Open(args.second, budget)};
  Comparison comparison{
      MakeSharedInputs(args, models[0].graph, models[1].graph, budget, progress.context())};
  Trial trial{comparison.inputs.tensors};
  for (const graph::TensorInfo& output : models[0].graph.outputs) {
    if (std::ranges::count(trial.outputs, output.name) == 0) trial.outputs.push_back(output.name);
  }
  if (trial.outputs.empty()) Refuse("the models have no outputs to compare");

  progress.Begin("running");
  const TrialResult result =
      WithinTimeout("the models", session, InterruptibleContext(), [&](const CallContext& context) {
        if (args.runtime == Runtime::kEinloom) {
          TrialResult timed;
          session.client().AsOnePiece(context, [&] {
            timed = RunInEinloom(models, trial, args.min_seconds, session.client(), context);
          });
          return timed;
        }
        for (const ComparedModel& model : models) {
          CheckNumPyHasTypes(model);
          if (!trial.einsum) trial.einsum = FindLoneEinsum(model.graph, trial.inputs);
        }
        return RunInOnnxRuntime(args, trial, session.threads(), budget, context);
      });

  comparison.seconds = result.seconds;
  const auto& [first, second] = result.outputs;
  for (size_t i = 0; i < trial.outputs.size(); ++i) {
    comparison.outputs.push_back(
        {trial.outputs[i], MeasureDifference(first.at(i), second.at(i), args.tolerance)});
  }
  for (size_t i = 0; result.numpy && i < models.size(); ++i) {
    comparison.numpy.push_back(
        {models[i].path, MeasureDifference(*result.numpy, result.outputs[i][0], args.tolerance)});
  }
  return comparison;
}

bool AllMatch(const std::vector<Finding>& findings) {
  return std::ranges::all_of(findings, &Difference::matches, &Finding::difference);
}

std::vector<JsonField> FieldsOfFinding(const Finding& finding) {
  return {{"name", finding.name},
          {"match", finding.difference.matches()},
          {"difference", finding.difference.largest},
          {"allowed", finding.difference.allowed}};
}

std::vector<JsonField> FieldsOfInput(const NamedTensor& input) {
  return {{"name", input.name}, {"shape", input.tensor.shape}};
}

std::string Describe(const Difference& difference) {
  if (!difference.misfit.empty()) return "MISMATCH, " + difference.misfit;
  return fmt::format("{}, largest difference {:.3g} (allowed: {:.3g})",
                     difference.matches() ? "match" : "MISMATCH", difference.largest,
                     difference.allowed);
}

void PrintText(const Comparison& comparison, const CompareArgs& args) {
  if (!comparison.inputs.assumed_dims.empty()) {
    PrintLine(fmt::format("Assuming the size {} for {}; choose with --dim or --inputs",
                          kDefaultDimSize, fmt::join(comparison.inputs.assumed_dims, ", ")));
  }
  for (const auto& [name, difference] : comparison.outputs) {
    PrintLine(name + ": " + Describe(difference));
  }
  for (const auto& [path, difference] : comparison.numpy) {
    PrintLine(path + " against NumPy: " + Describe(difference));
  }
  const auto [first, second] = comparison.seconds;
  PrintLine(fmt::format("{} takes {:.3g} ms and {} takes {:.3g} ms, a speedup of {:.2f}",
                        args.first, first * 1e3, args.second, second * 1e3, first / second));
}

}  // namespace

ExitStatus RunCompare(const CompareArgs& args, Session& session) {
  // ONNX Runtime needs no engine, and so no store and no daemon.
  MemoryBudget own_budget;
  const Comparison comparison = Compare(
      args, session, args.runtime == Runtime::kEinloom ? session.client().budget() : own_budget);
  for (const auto& [name, difference] : comparison.outputs) {
    if (difference.has_finite || !difference.matches()) continue;
    PrintDiagnostic("warning", fmt::format("'{}' has no finite values, so its match says little; "
                                           "give real inputs with --inputs",
                                           name));
  }
  const bool match = AllMatch(comparison.outputs) && AllMatch(comparison.numpy);
  if (session.json()) {
    PrintJsonLine({{"match", match},
                   {"speedup", comparison.seconds[0] / comparison.seconds[1]},
                   {"seconds", JsonList(comparison.seconds, [](double s) { return JsonValue(s); })},
                   {"inputs", JsonList(comparison.inputs.tensors, FieldsOfInput)},
                   {"outputs", JsonList(comparison.outputs, FieldsOfFinding)},
                   {"numpy", JsonList(comparison.numpy, FieldsOfFinding)}});
  } else {
    PrintText(comparison, args);
  }
  return match ? ExitStatus::kDone : ExitStatus::kJobFailed;
}

}  // namespace einloom
