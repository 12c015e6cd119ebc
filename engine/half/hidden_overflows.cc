#include "engine/half/hidden_overflows.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "engine/ranges/findings.h"
#include "engine/ranges/search/elements.h"

namespace einloom::half {
namespace {

using ranges::Extents;
using ranges::Interval;

bool LiesInRange(const ranges::Feed& sample, const std::vector<Assumption>& inputs) {
  bool inside = true;
  for (const auto& [name, tensor] : sample) {
    const auto input =
        std::ranges::find(inputs, name, [](const Assumption& it) { return it.range.name; });
    if (input == inputs.end()) continue;
    ranges::ForEachElement(ToRowMajor(tensor), [&](int64_t, double value) {
      inside = inside && input->range.lo <= value && value <= input->range.hi;
    });
  }
  return inside;
}

Interval RangeOf(const Value& value, const Extents& seen) {
  const auto found = seen.find(value.name);
  return found != seen.end() ? found->second.range : Interval();
}

bool Overflows(const Value& value, const Extents& seen, DType narrow) {
  if (!value.IsWide()) return false;
  if (value.literal && !seen.contains(value.name)) return value.literal->overflows;
  return std::isinf(ranges::RoundNearest(RangeOf(value, seen).Magnitude(), narrow));
}

// The node's output that is the first to overflow on its way. Null if there is none.
const Value* FirstToOverflow(const NodeInfo& node, const Outline& outline, const Extents& seen) {
  const auto overflows = [&](int id) {
    return id != kNone && Overflows(outline.values[id], seen, outline.narrow);
  };
  if (!node.converts || std::ranges::any_of(node.reads, overflows)) return nullptr;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    // A constant is judged where it is used, since it may be a mask.
    if (node.narrows[i] && overflows(node.outputs[i]) && !outline.values[node.outputs[i]].literal)
      return &outline.values[node.outputs[i]];
  }
  return nullptr;
}

Finding FindingOf(const NodeInfo& node, const Value& result, const Outline& outline,
                  const Extents& seen) {
  Finding finding{
      .status = Finding::Status::kDefect,
      .node = node.name(),
      .op_type = node.node->op_type,
      .tensor = result.name,
      .cause = "overflow",
      .reason = fmt::format(
          "on a sample its result '{}' has a magnitude of {:g} in float32, and so passes {:g}, the "
          "limit of {}",
          result.name, RangeOf(result, seen).Magnitude(), ranges::FormatOf(outline.narrow).most,
          DTypeName(outline.narrow))};
  const auto largest = std::ranges::max_element(
      node.reads, {}, [&](int id) { return RangeOf(outline.values[id], seen).Magnitude(); });
  if (largest == node.reads.end() || !seen.contains(outline.values[*largest].name)) return finding;
  const Value& operand = outline.values[*largest];
  const NodeInfo* maker = operand.producer != kNone ? &outline.nodes[operand.producer] : nullptr;
  finding.chain.push_back({maker != nullptr ? maker->name() : "",
                           maker != nullptr ? maker->node->op_type : "", operand.name,
                           ranges::RangeOf(RangeOf(operand, seen))});
  return finding;
}

}  // namespace

void AddHiddenOverflows(RangesReport& report, const Outline& outline,
                        const std::vector<ranges::Feed>& samples, const Extents& on_all,
                        ranges::Observer& original) {
  if (report.verdict != Verdict::kDefect || samples.empty()) return;
  std::vector<ranges::Feed> inside = samples;
  std::erase_if(inside,
                [&](const ranges::Feed& it) { return !LiesInRange(it, report.assumptions); });
  const Extents seen = inside.size() == samples.size() ? on_all : original.ObserveAll(inside);
  std::map<int, Finding> shown;
  for (const int id : outline.top.nodes) {
    if (const Value* result = FirstToOverflow(outline.nodes[id], outline, seen))
      shown.try_emplace(id, FindingOf(outline.nodes[id], *result, outline, seen));
  }
  std::vector<Finding>& findings = report.findings;
  const auto is_defect = [](const Finding& it) { return it.status == Finding::Status::kDefect; };
  for (const auto& [id, finding] : shown) {
    const auto is_same = [&node = finding.node](const Finding& it) { return it.node == node; };
    std::erase_if(findings, [&](const Finding& it) {
      return is_same(it) && it.status == Finding::Status::kSuspect;
    });
    // They follow the other defects, since the witness is for the first.
    const auto end = std::ranges::find_if_not(findings, is_defect);
    if (std::none_of(findings.begin(), end, is_same)) findings.insert(end, finding);
  }
}

}  // namespace einloom::half
