#include "engine/ranges/findings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>

#include "engine/ranges/suspect_kinds.h"

namespace einloom::ranges {
namespace {

// Suspects that lie after a defect are listed only while there are fewer findings than this.
constexpr size_t kShortList = 8;

struct NamedCause {
  Causes cause;
  std::string_view name;
};

// The most telling first.
constexpr auto kCauses = std::to_array<NamedCause>({{kNothingKnown, "nothing_known"},
                                                    {kDivisionByZero, "division_by_zero"},
                                                    {kLogOfZero, "log_of_zero"},
                                                    {kOutsideDomain, "outside_domain"},
                                                    {kOverflow, "overflow"},
                                                    {kIndeterminate, "indeterminate"},
                                                    {kNanGiven, "nan_given"},
                                                    {kInfinityGiven, "infinity_given"}});

const NamedCause& MainCause(Causes causes) {
  const auto* found =
      std::ranges::find_if(kCauses, [&](const NamedCause& it) { return (it.cause & causes) != 0; });
  return found == kCauses.end() ? kCauses[0] : *found;
}

// Six digits, unless that hides how a Tanh passes 1.
std::string NumberText(double number) {
  constexpr double kNearOne = 1e-5;
  const bool near = std::abs(std::abs(number) - 1) < kNearOne;
  return fmt::format("{:.{}g}", number + 0.0, near ? 8 : 6);
}

// "lies in [0, 4] or is -Inf".
std::string Whereabouts(const Interval& range) {
  std::vector<std::string> parts;
  if (range.lo == range.hi) parts.push_back("is " + NumberText(range.lo));
  if (range.lo < range.hi)
    parts.push_back(fmt::format("lies in [{}, {}]", NumberText(range.lo), NumberText(range.hi)));
  if (range.below) parts.emplace_back("is -Inf");
  if (range.above) parts.emplace_back("is Inf");
  if (range.nan) parts.emplace_back("is NaN");
  return parts.empty() ? "has no values" : fmt::format("{}", fmt::join(parts, " or "));
}

std::string LimitOf(const Suspect& suspect, const GraphBounds& bounds) {
  const auto found = bounds.tensors.find(suspect.tensor);
  const std::optional<DType> dtype =
      suspect.nested || found == bounds.tensors.end() ? std::nullopt : found->second.dtype;
  if (!dtype || KindOf(*dtype) != DTypeKind::kFloat) return "its type's limit";
  return fmt::format("{:.6g}, the limit of {}", FormatOf(*dtype).most, DTypeName(*dtype));
}

std::string Explain(const Suspect& suspect, Causes cause, const GraphBounds& bounds) {
  if (cause == kNothingKnown) {
    return fmt::format("nothing is known of its result '{}'{}{}", suspect.tensor,
                       suspect.why_unknown.empty() ? "" : ": ", suspect.why_unknown);
  }
  const std::string_view op = suspect.op_type;
  const bool divides = op == "Div" || op == "Mod" || op == "Reciprocal";
  const Link* link = suspect.chain.empty() ? nullptr : &suspect.chain.back();
  const auto operand = [&](std::string_view role, std::string_view rest) {
    if (link == nullptr) return std::string(rest);
    return fmt::format("its {} '{}' {}, so {}", role, link->tensor, Whereabouts(link->range), rest);
  };
  // An operator such as LayerNormalization fails inside, where its operand's range says little.
  const bool plain = link != nullptr && (divides || op == "Log" || op == "Sqrt");
  const auto direct = [&](std::string_view role, std::string_view remark) {
    return fmt::format("its {} '{}' {}{}", role, link->tensor, Whereabouts(link->range),
                       link->range.IsPoint() ? "" : remark);
  };
  const bool holds_zero = plain && link->range.lo <= 0 && link->range.hi >= 0;
  switch (cause) {
    case kDivisionByZero:
      return holds_zero ? direct("divisor", ", which holds 0")
                        : operand("operand", "it may divide by 0");
    case kLogOfZero:
      return holds_zero ? direct("operand", ", which holds 0")
                        : operand("operand", "it may take the logarithm of 0");
    case kOutsideDomain:
      return plain && !divides && link->range.Least() < 0
                 ? direct("operand", ", which holds negative numbers")
                 : operand("operand", "it may leave the domain of its function");
    case kOverflow:
      return operand("operand", "its result may pass " + LimitOf(suspect, bounds));
    case kIndeterminate:
      return operand("operand", op == "Softmax" || op == "LogSoftmax"
                                    ? "the greatest value of a row may be infinite"
                                    : "it may meet Inf - Inf, 0 * Inf or Inf / Inf");
    case kInfinityGiven:
      return operand("operand", "it may pass on an infinity that is no mask");
    default:
      return operand("operand", "it may pass on a NaN that the model holds");
  }
}

Finding FindingOf(const Suspect& suspect, const Failure* failure, const GraphBounds& bounds) {
  const NamedCause& cause = MainCause(failure != nullptr ? failure->causes : suspect.causes);
  Finding finding{.node = suspect.node,
                  .op_type = suspect.op_type,
                  .tensor = suspect.tensor,
                  .cause = std::string(cause.name),
                  .reason = Explain(suspect, cause.cause, bounds)};
  for (const Link& link : suspect.chain)
    finding.chain.push_back({link.node, link.op_type, link.tensor, RangeOf(link.range)});
  if (suspect.masked) finding.reach = Finding::Reach::kMasked;
  if (failure == nullptr) {
    if (!suspect.peer_note.empty())
      finding.reason += fmt::format("; ONNX Runtime {}", suspect.peer_note);
    return finding;
  }
  finding.status = Finding::Status::kDefect;
  finding.reason += failure->nan ? "; a run gave NaN" : "; a run gave an infinity";
  if (failure->reaches && !suspect.masked) finding.reach = Finding::Reach::kReaches;
  return finding;
}

}  // namespace

ValueRange RangeOf(const Interval& interval) {
  return {interval.Least(), interval.Greatest(), interval.nan};
}

std::vector<Finding> ListFindings(const Subject& subject, const Confirmed& confirmed) {
  const std::vector<Suspect>& suspects = subject.bounds.suspects;
  std::vector<Finding> findings;
  std::set<std::pair<size_t, std::string_view>> listed;  // A node may have several outputs.
  std::vector<size_t> defects;
  for (const auto& [index, failure] : confirmed.failures) {
    const Suspect& suspect = suspects[index];
    if (!listed.emplace(suspect.outer, suspect.node).second) continue;
    findings.push_back(FindingOf(suspect, &failure, subject.bounds));
    defects.push_back(suspect.outer);
  }

  const std::vector<bool> after_defect = subject.flow.After(defects);
  std::vector<size_t> kept;
  std::vector<size_t> late;
  std::vector<size_t> loose;
  for (size_t index = 0; index < suspects.size(); ++index) {
    const Suspect& suspect = suspects[index];
    const bool is_late = after_defect[suspect.outer];
    if (confirmed.failures.contains(index) || (is_late && (suspect.follows || IsGrowth(suspect))))
      continue;
    if (index > 0 && IsEcho(suspect)) {
      if (!loose.empty()) loose.push_back(index);
    } else if (listed.emplace(suspect.outer, suspect.node).second) {
      (IsGrowth(suspect) ? loose : is_late ? late : kept).push_back(index);
    }
  }
  const size_t others = findings.size() + kept.size() + (loose.empty() ? 0 : 1);
  late.resize(std::min(late.size(), kShortList - std::min(kShortList, others)));
  kept.insert(kept.end(), late.begin(), late.end());
  std::ranges::sort(kept);
  for (const size_t index : kept)
    findings.push_back(FindingOf(suspects[index], nullptr, subject.bounds));
  if (loose.empty()) return findings;

  Finding& finding = findings.emplace_back(FindingOf(suspects[loose[0]], nullptr, subject.bounds));
  finding.status = Finding::Status::kTooLoose;
  finding.reason = "bounds too loose from this node on: " + finding.reason;
  if (loose.size() > 1) finding.reason += fmt::format("; {} more may overflow", loose.size() - 1);
  if (!std::ranges::all_of(loose, [&](size_t index) { return suspects[index].masked; }))
    finding.reach = Finding::Reach::kMayReach;
  return findings;
}

}  // namespace einloom::ranges
