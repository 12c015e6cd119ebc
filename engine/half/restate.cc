#include "engine/half/restate.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>

namespace einloom::half {
namespace {

class Restater {
 public:
  Restater(const Outline& outline, const Conversion& conversion, const ranges::GraphBounds& wide)
      : outline_(outline), conversion_(conversion), wide_(wide), type_(DTypeName(outline.narrow)) {}

  void Restate(Finding& finding) const {
    const auto cast = conversion_.casts.find(finding.node);
    finding.node = outline_.Original(finding.node);
    finding.tensor = outline_.Original(finding.tensor);
    finding.reason = outline_.Original(finding.reason);
    finding.chain = Restate(finding.chain);
    if (cast != conversion_.casts.end()) return BlameCast(outline_.values[cast->second], finding);
    const auto node = std::ranges::find_if(outline_.nodes, [&](const NodeInfo& each) {
      return each.name() == finding.node &&
             std::ranges::count(each.node->outputs, finding.tensor) > 0;
    });
    if (node != outline_.nodes.end() && finding.status != Finding::Status::kTooLoose)
      NameLostConstants(static_cast<int>(node - outline_.nodes.begin()), finding);
  }

 private:
  // A Cast and what it casts make one step, with the range that the next step got.
  std::vector<Finding::Link> Restate(const std::vector<Finding::Link>& chain) const {
    std::vector<Finding::Link> steps;
    for (const Finding::Link& step : chain) {
      Finding::Link own{outline_.Original(step.node), step.op_type, outline_.Original(step.tensor),
                        step.range};
      if (const auto cast = conversion_.casts.find(step.node); cast != conversion_.casts.end()) {
        const int producer = outline_.values[cast->second].producer;
        own.node = producer != kNone ? outline_.nodes[producer].name() : "";
        own.op_type = producer != kNone ? outline_.nodes[producer].node->op_type : "";
        if (!steps.empty() && steps.back().tensor == own.tensor) steps.pop_back();
      }
      steps.push_back(std::move(own));
    }
    return steps;
  }

  void BlameCast(const Value& value, Finding& finding) const {
    const double most = ranges::FormatOf(outline_.narrow).most;
    const bool is_constant = value.literal && IsConstant(value);
    int blamed = value.producer;
    if (is_constant && !value.readers.empty()) {
      const auto narrow = std::ranges::find_if(
          value.readers, [&](int reader) { return conversion_.narrow[reader]; });
      blamed = narrow != value.readers.end() ? *narrow : value.readers.front();
    }
    finding.node = blamed != kNone ? outline_.nodes[blamed].name() : value.name;
    finding.op_type = blamed != kNone ? outline_.nodes[blamed].node->op_type : "input";
    if (finding.status == Finding::Status::kTooLoose || finding.cause != "overflow") return;
    if (is_constant) {
      finding.reason = DescribeOverflow(value);
      return;
    }
    finding.reason = fmt::format("{} '{}' {} {:g}, the limit of {}",
                                 blamed != kNone ? "its result" : "the input", value.name,
                                 finding.status == Finding::Status::kDefect ? "passes" : "may pass",
                                 most, type_);
  }

  // A weight that was given a range has its stored elements all the same.
  bool IsConstant(const Value& value) const {
    const auto bounds = wide_.tensors.find(value.name);
    return value.producer != kNone || bounds == wide_.tensors.end() || bounds->second.constant;
  }

  std::string DescribeOverflow(const Value& value) const {
    return fmt::format("the constant '{}', of magnitude {:g}, is infinite in {}", value.name,
                       value.literal->most, type_);
  }

  // A guard is what keeps a tensor from 0 in float32, so the way to it leads through such tensors.
  bool MayBeGuarded(const Value& value) const {
    const auto bounds = wide_.tensors.find(value.name);
    if (bounds == wide_.tensors.end()) return true;
    const ranges::Interval& range = bounds->second.unspoilt;
    return range.lo > 0 || range.hi < 0;
  }

  const Value* FindGuard(int start) const {
    std::vector<int> nodes = {start};
    std::set<int> met;
    for (size_t next = 0; next < nodes.size(); ++next) {
      const NodeInfo& node = outline_.nodes[nodes[next]];
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        // Only a divisor needs a guard, and only a dividend passes one on.
        const bool is_div = node.node->op_type == "Div";
        if (node.inputs[i] == kNone || (is_div && (i == 1) != (next == 0))) continue;
        const Value& value = outline_.values[node.inputs[i]];
        if (value.literal && IsConstant(value)) {
          if (value.literal->vanishes && conversion_.narrow[nodes[next]]) return &value;
        } else if (value.IsWide() && value.producer != kNone && MayBeGuarded(value) &&
                   !outline_.nodes[value.producer].deep && met.insert(value.producer).second) {
          nodes.push_back(value.producer);
        }
      }
    }
    return nullptr;
  }

  void NameLostConstants(int id, Finding& finding) const {
    const auto add = [&](const std::string& clause) { finding.reason += "; " + clause; };
    for (const int input : outline_.nodes[id].reads) {
      const Value& value = outline_.values[input];
      if (conversion_.narrow[id] && value.literal && value.literal->overflows && IsConstant(value))
        add(DescribeOverflow(value));
    }
    if (finding.cause != "division_by_zero" && finding.cause != "log_of_zero" &&
        finding.cause != "outside_domain")
      return;
    if (const Value* guard = FindGuard(id)) {
      finding.cause = "guard_vanishes";
      add(fmt::format("its guard '{}', {:g}, is 0 in {}", guard->name, guard->literal->least,
                      type_));
    }
  }

  const Outline& outline_;
  const Conversion& conversion_;
  const ranges::GraphBounds& wide_;
  std::string_view type_;
};

}  // namespace

RangesReport Restate(RangesReport report, const Outline& outline, const Conversion& conversion,
                     const ranges::GraphBounds& wide) {
  const Restater restater(outline, conversion, wide);
  std::set<std::tuple<std::string, std::string, std::string>> told;
  std::vector<Finding> findings;
  for (Finding& finding : report.findings) {
    restater.Restate(finding);
    // A node and the Cast after it may have one each.
    if (told.emplace(finding.node, finding.tensor, finding.cause).second)
      findings.push_back(std::move(finding));
  }
  report.findings = std::move(findings);
  std::erase_if(report.tensors,
                [&](const TensorRange& tensor) { return conversion.casts.contains(tensor.node); });
  for (TensorRange& tensor : report.tensors) {
    tensor.name = outline.Original(tensor.name);
    tensor.node = outline.Original(tensor.node);
  }
  return report;
}

}  // namespace einloom::half
