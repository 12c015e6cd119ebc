// einloom onnx optimize: rewrites the Einsum nodes of a model, and reports on each.

#include <fmt/format.h>

#include <algorithm>

#include "base/output_file.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/json_line.h"
#include "client/cli/model_output.h"
#include "client/cli/naming_file.h"
#include "client/cli/progress.h"
#include "client/cli/timeout.h"

namespace einloom {
namespace {

// Longer text pushes the rest of its own row to the right, and no other's.
constexpr size_t kWidestColumn = 40;

std::vector<EinsumReport> Optimize(const OptimizeArgs& args, Session& session) {
  Service& client = session.client();
  Progress progress(session.title());
  const ModelSource source = OpenModel(args.model);
  CheckOriginalSurvives(args.model, source, args.output);
  // So that a wrong path fails before the work. It also keeps the reader of a pipe waiting.
  const OutputFile trial(args.output, progress.context());
  progress.Begin("rewriting");
  const OptimizedModel result = WithinTimeout(
      "the rewriting", session, InterruptibleContext(), [&](const CallContext& context) {
        return NamingFile(args.model,
                          [&] { return client.OptimizeModel(source, args.options, context); });
      });
  progress.context().ThrowIfStopped();
  progress.Begin("writing");
  SaveModel(result, args.output);
  return result.nodes;
}

JsonValue JsonOf(const RewriteCost& cost) {
  return ToJsonText(std::vector<JsonField>{{"multiply_adds", cost.multiply_adds},
                                           {"transposed_bytes", cost.transposed_bytes}});
}

// The report of a registered operator has "DOMAIN.NAME" in place of an equation.
bool IsOperator(const EinsumReport& report) {
  const std::string& text = report.equation;
  const size_t dot = text.rfind('.');
  return dot != std::string::npos && dot > 0 && text[dot - 1] != '.' &&
         text.find_first_of(",>") == std::string::npos;
}

std::vector<JsonField> FieldsOf(const EinsumReport& report) {
  const bool has_costs = report.skipped.empty() && !IsOperator(report);
  return {{"node", report.node},
          {"function", TextOrNull(report.function)},
          {"equation", report.equation},
          {"skipped", TextOrNull(report.skipped)},
          {"merged_into", TextOrNull(report.merged_into)},
          {"before", has_costs ? JsonOf(report.before) : nullptr},
          {"after", has_costs ? JsonOf(report.after) : nullptr}};
}

std::string NameOf(const EinsumReport& report) {
  return report.function.empty() ? report.node : report.node + " in " + report.function;
}

std::string CostColumns(const RewriteCost& before, const RewriteCost& after) {
  return fmt::format("{:>9.4g} -> {:<9.4g}  {:>9} -> {}", before.multiply_adds, after.multiply_adds,
                     FormatBytes(before.transposed_bytes), FormatBytes(after.transposed_bytes));
}

std::string OutcomeOf(const EinsumReport& report) {
  if (!report.skipped.empty()) return "left alone: " + report.skipped;
  if (report.merged_into.empty()) return CostColumns(report.before, report.after);
  return fmt::format("{:>9.4g} -> {:9}  {:>9} -> merged into {}", report.before.multiply_adds, "",
                     FormatBytes(report.before.transposed_bytes), report.merged_into);
}

void PrintTable(const std::vector<EinsumReport>& reports) {
  size_t names = std::string_view("in all").size();
  size_t equations = std::string_view("equation").size();
  for (const EinsumReport& report : reports) {
    names = std::max(names, std::min(NameOf(report).size(), kWidestColumn));
    equations = std::max(equations, std::min(report.equation.size(), kWidestColumn));
  }
  const auto print = [&](std::string_view name, std::string_view equation, std::string_view rest) {
    PrintLine(fmt::format("{:{}}  {:{}}  {}", name, names, equation, equations, rest));
  };
  print("node", "equation", fmt::format("{:^22}  {:>19}", "multiply-adds", "transposed bytes"));
  RewriteCost before;
  RewriteCost after;
  const auto add = [](const RewriteCost& cost, RewriteCost& total) {
    total.multiply_adds += cost.multiply_adds;
    total.transposed_bytes += cost.transposed_bytes;
  };
  for (const EinsumReport& report : reports) {
    print(NameOf(report), report.equation, OutcomeOf(report));
    if (!report.skipped.empty()) continue;
    add(report.before, before);
    add(report.after, after);
  }
  if (reports.size() > 1) print("in all", "", CostColumns(before, after));
}

void PrintOperators(const std::vector<EinsumReport>& reports) {
  for (const EinsumReport& report : reports) {
    PrintLine(
        fmt::format("{} ({}): {}", NameOf(report), report.equation,
                    report.skipped.empty() ? "written out" : "left alone: " + report.skipped));
  }
  const int64_t written = std::ranges::count(reports, "", &EinsumReport::skipped);
  PrintLine(fmt::format("Registered operators written out: {}, left alone: {}", written,
                        std::ssize(reports) - written));
}

void PrintEinsums(const std::vector<EinsumReport>& reports) {
  PrintTable(reports);
  const int64_t rewritten = std::ranges::count(reports, "", &EinsumReport::skipped);
  PrintLine(fmt::format("Einsum nodes rewritten: {}, left alone: {}", rewritten,
                        std::ssize(reports) - rewritten));
}

}  // namespace

ExitStatus RunOptimize(const OptimizeArgs& args, Session& session) {
  const std::vector<EinsumReport> reports = Optimize(args, session);
  const int64_t rewritten = std::ranges::count(reports, "", &EinsumReport::skipped);
  const int64_t skipped = std::ssize(reports) - rewritten;
  const auto json = [&] {
    PrintJsonLine(
        {{"rewritten", rewritten}, {"skipped", skipped}, {"nodes", JsonList(reports, FieldsOf)}});
  };
  session.PrintReport(json, [&] {
    if (reports.empty()) return PrintLine("The model has no Einsum nodes");
    std::vector<EinsumReport> operators;
    std::vector<EinsumReport> einsums;
    for (const EinsumReport& report : reports)
      (IsOperator(report) ? operators : einsums).push_back(report);
    if (!operators.empty()) PrintOperators(operators);
    if (!einsums.empty()) PrintEinsums(einsums);
  });
  return ExitStatus::kDone;
}

}  // namespace einloom
