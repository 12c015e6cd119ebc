#include "engine/half/hazards.h"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>

#include "engine/graph/visit.h"

namespace einloom::half {
namespace {

bool IsAny(const NodeInfo& node, std::initializer_list<std::string_view> op_types) {
  return std::ranges::any_of(op_types, [&](std::string_view it) { return Is(*node.node, it); });
}

// An error in an operand is an error of the same size in the result, at most.
bool AddsOrSelects(const NodeInfo& node) {
  return IsAny(node, {"Add", "Sub", "Sum", "Concat", "Max", "Min", "Clip", "Where", "Pad"});
}

// It gives the same for -Inf as for any very negative number.
bool AbsorbsMasks(const NodeInfo& node) {
  return IsAny(node, {"Softmax", "Hardmax", "Exp", "Sigmoid", "Tanh", "Softplus", "Relu", "Max",
                      "Clip", "Where", "ReduceMax", "ReduceLogSumExp", "MaxPool", "Attention"});
}

// Of whole numbers it makes whole numbers.
bool KeepsWhole(const NodeInfo& node) {
  return AddsOrSelects(node) ||
         IsAny(node, {"Cast",      "CastLike",       "Identity", "Neg",       "Abs",
                      "CumSum",    "Reshape",        "Flatten",  "Squeeze",   "Unsqueeze",
                      "Transpose", "Expand",         "Tile",     "Slice",     "Split",
                      "Gather",    "GatherElements", "GatherND", "ReduceMax", "ReduceMin"});
}

bool TakesAngle(const NodeInfo& node) { return IsAny(node, {"Sin", "Cos", "Tan"}); }

bool Rounds(const NodeInfo& node) { return IsAny(node, {"Floor", "Ceil", "Round", "Mod"}); }

class HazardFinder {
 public:
  HazardFinder(const Outline& outline, const ranges::GraphBounds& wide, double tolerance)
      : outline_(outline),
        wide_(wide),
        format_(ranges::FormatOf(outline.narrow)),
        type_(DTypeName(outline.narrow)),
        tolerance_(tolerance),
        loose_(outline.values.size()),
        masks_(outline.values.size()),
        ordinals_(outline.values.size()),
        counted_(outline.values.size()) {}

  Reasons Find() && {
    MarkForward();
    MarkCounted();
    for (const int id : outline_.top.nodes) {
      FindAngle(id);
      FindInteger(id);
      FindNeighbours(id);
      FindFaintScale(id);
      FindFalseMask(id);
    }
    for (const NodeInfo& node : outline_.nodes) FindInBranch(node);
    for (const int output : outline_.top.outputs) {
      if (masks_[output]) HoldMask(outline_.values[output].producer, output);
    }
    return std::move(reasons_);
  }

 private:
  // Empty for a tensor that is not float32, or that the bounds overstate.
  ranges::Interval RangeOf(int id) const {
    if (id == kNone || !outline_.values[id].IsWide() || loose_[id]) return {};
    const Value& value = outline_.values[id];
    if (const auto found = wide_.tensors.find(value.name); found != wide_.tensors.end())
      return found->second.unspoilt;
    return value.literal ? ranges::Interval{-value.literal->most, value.literal->most}
                         : ranges::Interval();
  }

  double MagnitudeOf(int id) const {
    const ranges::Interval range = RangeOf(id);
    return range.HasNumbers() ? range.Magnitude() : 0;
  }

  void MarkForward() {
    for (const auto& [name, id] : outline_.top.values) {
      const std::optional<Literal>& literal = outline_.values[id].literal;
      masks_[id] = literal && literal->overflows && !literal->overflows_up;
    }
    for (const int id : outline_.top.nodes) {
      const NodeInfo& node = outline_.nodes[id];
      const auto reads = [&](const std::vector<bool>& marks) {
        return std::ranges::any_of(node.reads, [&](int read) { return marks[read]; });
      };
      const bool is_loose = node.deep || (reads(loose_) && !IsAny(node, {"Shape", "Size"}));
      const bool counts = IsAny(node, {"Range"}) ||
                          (IsAny(node, {"Cast", "CastLike"}) && IsWhole(node.inputs[0])) ||
                          (KeepsWhole(node) && reads(ordinals_));
      for (const int output : node.outputs) {
        if (output == kNone) continue;
        loose_[output] = is_loose;
        ordinals_[output] = counts && MagnitudeOf(output) * format_.unit > 1;
        if (reads(masks_) && RangeOf(output).lo < -format_.most) masks_[output] = true;
      }
    }
  }

  bool IsWhole(int id) const {
    const std::optional<DType> dtype = id != kNone ? outline_.values[id].dtype : std::nullopt;
    return dtype && KindOf(*dtype) != DTypeKind::kFloat && !IsComplex(*dtype);
  }

  // The integers and bools that are outputs, or that such outputs are made of.
  void MarkCounted() {
    for (const int output : outline_.top.outputs) counted_[output] = IsWhole(output);
    for (size_t i = outline_.top.nodes.size(); i-- > 0;) {
      const NodeInfo& node = outline_.nodes[outline_.top.nodes[i]];
      if (!MakesCounted(node)) continue;
      for (const int read : node.reads) counted_[read] = IsWhole(read);
    }
  }

  bool MakesCounted(const NodeInfo& node) const {
    return std::ranges::any_of(node.outputs, [&](int id) { return id != kNone && counted_[id]; });
  }

  // Keeps the node, and from each that is kept the producers of the operands that `matters` picks.
  template <typename Matters>
  void Hold(int start, const std::string& reason, const Matters& matters) {
    if (start == kNone) return;
    Kept met = {start};
    for (std::vector<int> waiting = {start}; !waiting.empty();) {
      const int id = waiting.back();
      waiting.pop_back();
      const NodeInfo& node = outline_.nodes[id];
      if (node.CanBeKept()) reasons_.try_emplace(id, reason);
      for (const int read : node.reads) {
        const Value& value = outline_.values[read];
        if (value.IsWide() && !value.literal && value.producer != kNone && matters(node, read) &&
            met.insert(value.producer).second)
          waiting.push_back(value.producer);
      }
    }
  }

  void FindAngle(int id) {
    const NodeInfo& node = outline_.nodes[id];
    if (!TakesAngle(node) || node.reads.empty()) return;
    const auto is_coarse = [&](int value) {
      return MagnitudeOf(value) * format_.unit > tolerance_;
    };
    if (!is_coarse(node.reads[0])) return;
    Hold(id,
         fmt::format("the angle of '{}' may reach {:.4g}, which {} can't resolve", node.name(),
                     MagnitudeOf(node.reads[0]), type_),
         [&](const NodeInfo& reader, int read) {
           return !AddsOrSelects(reader) || is_coarse(read);
         });
  }

  bool Steps(const NodeInfo& node) const {
    return Rounds(node) || (IsAny(node, {"Cast", "CastLike"}) && IsWhole(node.outputs[0]) &&
                            outline_.values[node.outputs[0]].dtype != DType::kBool);
  }

  // Any error may cross a step, so all that leads to one counts.
  void FindInteger(int id) {
    const NodeInfo& node = outline_.nodes[id];
    const bool steps = Steps(node) || (MakesCounted(node) && !IsAny(node, {"Shape", "Size"}));
    if (!steps || std::ranges::any_of(node.reads, [&](int read) { return loose_[read]; }) ||
        std::ranges::none_of(node.reads, [&](int read) { return MagnitudeOf(read) > 0; }))
      return;
    Hold(id, fmt::format("'{}' gives whole numbers, which must be exact", node.name()),
         [](const NodeInfo& /*reader*/, int /*read*/) { return true; });
  }

  bool MayCancel(const NodeInfo& node) const {
    if (!IsAny(node, {"Add", "Sub"}) || node.inputs.size() != 2) return false;
    const ranges::Interval a = RangeOf(node.inputs[0]);
    ranges::Interval b = RangeOf(node.inputs[1]);
    if (!a.HasNumbers() || !b.HasNumbers()) return false;
    if (IsAny(node, {"Add"})) b = {-b.hi, -b.lo};
    const double lo = std::max(a.lo, b.lo);
    const double hi = std::min(a.hi, b.hi);
    return lo <= hi && std::max(-lo, hi) * format_.unit > 1;
  }

  // Trials seldom draw two large integers that are close, which is where these go wrong.
  void FindNeighbours(int id) {
    const NodeInfo& node = outline_.nodes[id];
    const auto large = std::ranges::find_if(node.reads, [&](int read) { return ordinals_[read]; });
    const bool compares =
        IsAny(node, {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"});
    if (large == node.reads.end() || !(compares || MayCancel(node))) return;
    Hold(id,
         fmt::format("'{}' counts up to {:.6g}, where {} can't tell neighbours apart",
                     outline_.values[*large].name, MagnitudeOf(*large), type_),
         [&](const NodeInfo& /*reader*/, int read) -> bool { return ordinals_[read]; });
  }

  // A branch has no bounds of its own, and it may be that no trial takes it. One with products
  // costs too much to keep on suspicion.
  void FindInBranch(const NodeInfo& inner) {
    const NodeInfo& outer = outline_.nodes[inner.outermost];
    const auto is_wide = [&](int read) { return outline_.values[read].IsWide(); };
    if (!Is(*outer.node, "If") || outer.deep || !(TakesAngle(inner) || Steps(inner)) ||
        std::ranges::none_of(inner.reads, is_wide))
      return;
    Hold(inner.outermost,
         fmt::format("a branch of '{}' has a {}, for which {} may be too coarse", outer.name(),
                     inner.node->op_type, type_),
         [&](const NodeInfo& /*reader*/, int read) { return !loose_[read]; });
  }

  void FindFaintScale(int id) {
    const NodeInfo& node = outline_.nodes[id];
    const auto is_faint = [&](int value) {
      return MagnitudeOf(value) > 0 && MagnitudeOf(value) * tolerance_ < format_.tiny &&
             MagnitudeOf(value) < format_.normal;
    };
    const bool scales =
        SumsProducts(*node.node) || IsAny(node, {"Mul", "Div", "Pow", "Sqrt", "Reciprocal", "Log"});
    const auto faint = std::ranges::find_if(node.reads, is_faint);
    if (!scales || faint == node.reads.end() || std::ranges::all_of(node.outputs, is_faint)) return;
    Hold(id,
         fmt::format("'{}' is at most {:.3g}, which {} loses", outline_.values[*faint].name,
                     MagnitudeOf(*faint), type_),
         [&](const NodeInfo& /*reader*/, int read) { return is_faint(read); });
  }

  void FindFalseMask(int id) {
    const NodeInfo& node = outline_.nodes[id];
    const auto mask = std::ranges::find_if(node.reads, [&](int read) { return masks_[read]; });
    const auto comes_back = [&](int output) { return MagnitudeOf(output) > 0 && !masks_[output]; };
    if (mask != node.reads.end() && !AbsorbsMasks(node) &&
        std::ranges::any_of(node.outputs, comes_back))
      HoldMask(id, *mask);
  }

  void HoldMask(int node, int mask) {
    Hold(node,
         fmt::format("'{}' would be -Inf in {}, and is no mask", outline_.values[mask].name, type_),
         [&](const NodeInfo& /*reader*/, int read) -> bool { return masks_[read]; });
  }

  const Outline& outline_;
  const ranges::GraphBounds& wide_;
  const ranges::Format& format_;
  const std::string_view type_;
  const double tolerance_;
  // For each value.
  std::vector<bool> loose_;
  std::vector<bool>
      masks_;  // It may hold a negative constant that the narrow type has no room for.
  std::vector<bool> ordinals_;  // It comes of integers, and passes the narrow type's resolution.
  std::vector<bool> counted_;
  Reasons reasons_;
};

}  // namespace

Reasons FindHazards(const Outline& outline, const ranges::GraphBounds& wide, double tolerance) {
  return HazardFinder(outline, wide, tolerance).Find();
}

}  // namespace einloom::half
