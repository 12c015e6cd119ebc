#include "client/cli/ranges_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "client/cli/accuracy_text.h"
#include "client/cli/console.h"

namespace einloom {
namespace {

constexpr size_t kMostRows = 40;
constexpr size_t kMostFindings = 12;
// Longer text pushes the rest of its own row to the right, and no other's.
constexpr size_t kWidestColumn = 48;

std::string ExactNumber(double number) {
  if (std::isinf(number)) return number < 0 ? "-Inf" : "Inf";
  if (number == 0) return "0";
  if (number == std::trunc(number) && std::abs(number) < 1e15) return fmt::format("{}", number);
  const auto single = static_cast<float>(number);
  return single == number ? fmt::format("{}", single) : fmt::format("{}", number);
}

std::string ShortNumber(double number) {
  const double size = std::abs(number);
  if (size >= 1e3 && size < 1e6) return fmt::format("{:.0f}", number);
  return size == 0 || std::isinf(size) ? ExactNumber(number) : fmt::format("{:.4g}", number);
}

std::string RangeText(const ValueRange& range, std::string (*number)(double)) {
  if (range.lo > range.hi) return range.may_be_nan ? "NaN" : "no value";
  std::string text = number(range.lo);
  if (range.hi != range.lo) text += " to " + number(range.hi);
  return range.may_be_nan ? text + ", or NaN" : text;
}

void PrintVerdict(const RangesReport& report, const std::string& subject) {
  constexpr std::array kVerdicts = {
      "safe. It is proved that no node can give NaN or Inf", "defect. A run gave NaN or Inf",
      "unknown. The bounds allow NaN or Inf, and no input was found that gives one"};
  PrintLine(fmt::format("{}: {}{}.", subject, kVerdicts.at(static_cast<size_t>(report.verdict)),
                        ScopeOf(report.verdict)));
}

void PrintAssumptions(const RangesReport& report) {
  if (report.assumptions.empty()) return;
  std::vector<TextRow> rows = {{"for", "type", "shape", "range"}};
  for (const Assumption& it : report.assumptions) {
    rows.push_back({it.range.name + (it.weight ? " (weight)" : ""),
                    std::string(DTypeName(it.dtype)), DescribeShape(it),
                    ExactRange({it.range.lo, it.range.hi})});
  }
  for (const auto& [name, range] : report.dim_ranges) {
    rows.push_back({name + " (size)", "", "", DescribeSizes(range)});
  }
  PrintRows(rows);
}

void PrintFinding(size_t number, const Finding& finding) {
  PrintLine("");
  PrintLine(fmt::format("{}. {} at '{}' ({})", number, StatusName(finding.status), finding.node,
                        finding.op_type));
  PrintLine("   " + finding.reason);
  PrintLine(fmt::format("   {}", ReachSentence(finding.reach)));
  std::vector<TextRow> chain;
  for (const Finding::Link& step : finding.chain) {
    chain.push_back(
        {&step == &finding.chain.back() ? "at fault" : "through", step.tensor,
         DescribeRange(step.range),
         step.node.empty() ? "" : fmt::format("from '{}' ({})", step.node, step.op_type)});
  }
  // Its end matters most.
  if (chain.size() > kMostRows) chain.erase(chain.begin(), chain.end() - kMostRows);
  PrintRows(chain, 3);
}

void PrintFindings(const std::vector<Finding>& findings) {
  const size_t shown = std::min(findings.size(), kMostFindings);
  for (size_t i = 0; i < shown; ++i) PrintFinding(i + 1, findings[i]);
  if (shown < findings.size()) {
    PrintLine(fmt::format("... and {} more; see --json or --report", findings.size() - shown));
  }
}

void PrintKept(const std::vector<KeptNode>& nodes) {
  PrintLine("");
  PrintLine(fmt::format("Nodes to keep in float32: {}", nodes.size()));
  std::vector<TextRow> rows;
  rows.reserve(nodes.size());
  for (const KeptNode& kept : nodes) {
    rows.push_back({kept.node, kept.op_type, kept.reason + (kept.proved ? "" : " (unproved)")});
  }
  PrintRows(rows);
}

void PrintErrorSources(const std::vector<NodeError>& nodes) {
  constexpr size_t kShown = 5;
  std::vector<const NodeError*> sources;
  for (const NodeError& it : nodes) {
    if (it.added > 0) sources.push_back(&it);
  }
  if (sources.empty()) return;
  std::ranges::stable_sort(sources, std::greater(), &NodeError::added);
  sources.resize(std::min(sources.size(), kShown));
  PrintLine("");
  PrintLine("The nodes that add the most error:");
  std::vector<TextRow> rows = {{"adds", "error", "is", "operator", "node"}};
  for (const NodeError* it : sources) {
    rows.push_back({Percentage(it->added), Percentage(it->error), std::string(ChoiceName(*it)),
                    it->op_type, it->node});
  }
  PrintRows(rows);
}

void PrintAccuracy(const Accuracy& accuracy, const std::vector<OutputError>& sample_errors) {
  PrintLine("");
  PrintLine("Measured, not proved: " + ToleranceSentence(accuracy));
  PrintLine(ShareSentence(accuracy));
  std::vector<TextRow> rows = ErrorRows(accuracy, sample_errors);
  if (!rows.empty()) rows.insert(rows.begin(), {"output", "on", "absolute", "relative"});
  PrintRows(rows);
  PrintErrorSources(accuracy.nodes);
}

// Those of every tensor are too many for a terminal.
void PrintWidestSeen(const std::vector<TensorRange>& tensors) {
  constexpr size_t kShown = 5;
  std::vector<std::pair<double, const TensorRange*>> seen;
  for (const TensorRange& it : tensors) {
    if (!it.seen || it.constant || !it.dtype || KindOf(*it.dtype) != DTypeKind::kFloat) continue;
    seen.emplace_back(it.seen->may_be_nan ? HUGE_VAL : std::max(-it.seen->lo, it.seen->hi), &it);
  }
  if (seen.empty()) return;
  std::ranges::stable_sort(seen, std::greater(), [](const auto& it) { return it.first; });
  seen.resize(std::min(seen.size(), kShown));
  PrintLine("");
  PrintLine("The largest values on the samples:");
  std::vector<TextRow> rows = {{"tensor", "seen", "bounds"}};
  for (const auto& [magnitude, it] : seen) {
    rows.push_back(
        {it->name, DescribeRange(it->seen.value_or(ValueRange())), DescribeRange(it->range)});
  }
  PrintRows(rows);
}

}  // namespace

std::string ExactRange(const ValueRange& range) { return RangeText(range, ExactNumber); }

std::string DescribeRange(const ValueRange& range) { return RangeText(range, ShortNumber); }

std::string_view ScopeOf(Verdict verdict) {
  return verdict == Verdict::kSafe ? ", in einloom or in ONNX Runtime 1.32 on an x86-64 CPU" : "";
}

std::string_view StatusName(Finding::Status status) {
  constexpr std::array kNames = {"Defect", "Suspect", "Bounds too loose"};
  return kNames.at(static_cast<size_t>(status));
}

std::string_view ReachSentence(Finding::Reach reach) {
  constexpr std::array kSentences = {"It is masked, and spoils no output.",
                                     "It may reach an output.", "It reaches an output."};
  return kSentences.at(static_cast<size_t>(reach));
}

std::string DescribeShape(const Assumption& assumption) {
  if (std::ranges::all_of(assumption.dims, &std::string::empty)) {
    return FormatShape(assumption.shape);
  }
  std::vector<std::string> sizes = assumption.dims;
  sizes.resize(assumption.shape.size());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis].empty()) sizes[axis] = std::to_string(assumption.shape[axis]);
  }
  return fmt::to_string(fmt::join(sizes, " x "));
}

std::string DescribeSizes(const SizeRange& range) {
  return fmt::format("{} to {}", range.lo, range.hi);
}

void PrintRows(const std::vector<TextRow>& rows, size_t indent) {
  const std::span shown(rows.data(), std::min(rows.size(), kMostRows));
  std::vector<size_t> widths(rows.empty() ? 0 : rows[0].size());
  for (const TextRow& row : shown) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], std::min(EscapeControls(row[i]).size(), kWidestColumn));
    }
  }
  const std::string margin(indent, ' ');
  for (const TextRow& row : shown) {
    std::string line = margin;
    for (size_t i = 0; i < row.size(); ++i) {
      line += fmt::format("{:{}}", EscapeControls(row[i]), widths[i] + 1) + ' ';
    }
    PrintLine(line.substr(0, line.find_last_not_of(' ') + 1));
  }
  if (shown.size() < rows.size()) {
    PrintLine(fmt::format("{}... and {} more; see --json", margin, rows.size() - shown.size()));
  }
}

void PrintRanges(const RangesArgs& args, const RangesResult& result) {
  const std::optional<DType>& as = args.request.as;
  PrintVerdict(result.report,
               as ? fmt::format("{}, all in {}", args.model, DTypeName(*as)) : args.model);
  PrintAssumptions(result.report);
  PrintFindings(result.report.findings);
  PrintWidestSeen(result.report.tensors);
  if (as) PrintKept(result.keep_float32);
  if (result.accuracy) PrintAccuracy(*result.accuracy, result.errors);
  if (result.mixed && args.output) {
    PrintLine("");
    PrintVerdict(*result.mixed, *args.output + ", the written model");
    PrintFindings(result.mixed->findings);
  }
  if (as || args.witness || args.report) PrintLine("");
  if (args.witness) {
    PrintLine(result.report.verdict == Verdict::kDefect
                  ? "The inputs that show the first finding are in " + *args.witness
                  : "There is no witness, so " + *args.witness + " was not written");
  }
  if (args.report) PrintLine("The report is in " + *args.report);
  if (as) PrintLine(StatusSentence(args.request, result));
}

}  // namespace einloom
