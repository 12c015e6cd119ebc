#include "engine/half/chooser.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

namespace einloom::half {
namespace {

// Runs show a few points of the inputs' range, so a tensor that comes this near the limit is kept.
constexpr double kHeadroom = 4;
// For the result of a deep node, which costs far more to keep.
constexpr double kDeepHeadroom = 2;
// Bounds that are this much wider than in float32 are not so by rounding alone.
constexpr double kGrowth = 2;
// Each costs a pass of bounds over the model.
constexpr int kMostWidenings = 4;

ranges::Extents ExtentsOf(const ranges::GraphBounds& bounds) {
  ranges::Extents extents;
  for (const auto& [name, tensor] : bounds.tensors) {
    const ranges::Interval& range = tensor.unspoilt;
    extents[name] = {range, std::max({range.lo, -range.hi, 0.0})};
  }
  return extents;
}

// Of a tensor that a converted graph has in both types, the narrow one counts.
ranges::Extents ByOriginalNames(const ranges::Extents& converted, const Outline& outline) {
  ranges::Extents extents = converted;
  for (const auto& [name, extent] : converted) {
    if (name.ends_with(outline.narrow_suffix)) extents[outline.Original(name)] = extent;
  }
  return extents;
}

}  // namespace

Chooser::Chooser(const Outline& outline, const ranges::GraphBounds& wide)
    : outline_(outline), bounds_(ExtentsOf(wide)), returns_(outline.values.size(), true) {
  for (const ranges::Suspect& suspect : wide.suspects) {
    old_causes_[suspect.tensor] |= suspect.causes;
    if (suspect.masked) old_masked_.insert(suspect.tensor);
  }
  for (const auto& [name, tensor] : wide.tensors) {
    if (!tensor.hull.IsFinite()) old_spoilt_.insert(name);
  }
  for (size_t i = outline.top.nodes.size(); i-- > 0;) {
    const NodeInfo& node = outline.nodes[outline.top.nodes[i]];
    const bool returns = !node.deep && std::ranges::all_of(node.outputs, [&](int output) {
      return !Exceeds(bounds_, output) || returns_[output];
    });
    for (const int read : node.reads) returns_[read] = returns_[read] && returns;
  }
  Choose();
}

const ranges::Extent* Chooser::Find(const ranges::Extents& extents, int value) const {
  if (value == kNone || !outline_.values[value].IsWide()) return nullptr;
  const auto found = extents.find(outline_.values[value].name);
  return found != extents.end() ? &found->second : nullptr;
}

bool Chooser::Exceeds(const ranges::Extents& extents, int value, double headroom) const {
  const ranges::Extent* extent = Find(extents, value);
  return extent != nullptr &&
         extent->range.Magnitude() * headroom > ranges::FormatOf(outline_.narrow).most;
}

// Keeps the repairs, each node whose result is too large, and its readers until the range fits
// again. Where only loose bounds say that it is too large, the runs decide.
void Chooser::Choose() {
  enum class State : uint8_t {
    kFits,
    kHeld,   // It is too large, so it stays wide.
    kShown,  // The same, on the word of runs.
    kLeft,   // Its bounds are too large, but it is narrowed.
    kMask,   // It may hold a negative constant that has become -Inf.
  };
  std::vector<State> states(outline_.values.size(), State::kFits);
  const auto judge = [&](int value, bool trusted, bool masks) {
    if (!Exceeds(bounds_, value) && !Exceeds(seen_, value)) return State::kFits;
    if (masks) return State::kMask;
    if (trusted && returns_[value] && Exceeds(bounds_, value)) return State::kHeld;
    const int producer = outline_.values[value].producer;
    const bool is_deep = producer != kNone && outline_.nodes[producer].deep;
    return Exceeds(seen_, value, is_deep ? kDeepHeadroom : kHeadroom) ? State::kShown
                                                                      : State::kLeft;
  };
  for (const auto& [name, id] : outline_.top.values) {
    const Value& value = outline_.values[id];
    if (value.literal && value.literal->overflows) {
      states[id] = value.literal->overflows_up ? State::kHeld : State::kMask;
    } else if (value.producer == kNone) {
      states[id] = judge(id, true, false);
    }
  }

  choice_.clear();
  const auto keep = [&](int id, const std::string& reason, bool proved) {
    const NodeInfo& node = outline_.nodes[id];
    if (node.CanBeKept()) choice_.try_emplace(id, node.name(), node.node->op_type, reason, proved);
  };
  const std::string_view type = DTypeName(outline_.narrow);
  for (const auto& [fault, repair] : repairs_) {
    if (repair.nodes.contains(fault))
      keep(fault, fmt::format("it may make NaN or Inf in {}", type), repair.proved);
  }
  for (const auto& [fault, repair] : repairs_) {
    for (const int id : repair.nodes) {
      const std::string_view verb = repair.guards.contains(id) ? "guards" : "feeds";
      keep(id, fmt::format("it {} '{}'", verb, outline_.nodes[fault].name()), repair.proved);
    }
  }
  const auto hold = [&](int id, int value, std::string_view verb) {
    const State state = states[value];
    if (state != State::kHeld && state != State::kShown) return;
    const Value& held = outline_.values[value];
    const ranges::Extent* extent = Find(state == State::kHeld ? bounds_ : seen_, value);
    keep(id,
         fmt::format("it {} '{}', which {} {:.3g}", verb, held.name,
                     state == State::kHeld ? "may reach" : "was seen to reach",
                     extent != nullptr ? extent->range.Magnitude() : held.literal->most),
         state == State::kHeld);
  };
  for (const int id : outline_.top.nodes) {
    const NodeInfo& node = outline_.nodes[id];
    for (const int read : node.reads) hold(id, read, "reads");
    const auto reads = [&](State state) {
      return std::ranges::any_of(node.reads, [&](int read) { return states[read] == state; });
    };
    const bool is_kept = choice_.contains(id);
    // Where runs began a stretch of kept nodes, they end it too.
    const bool goes_on = is_kept && (reads(State::kHeld) || !reads(State::kShown));
    for (const int output : node.outputs) {
      if (output == kNone || outline_.values[output].literal) continue;
      const bool is_first =
          !node.deep && !reads(State::kLeft) && !old_causes_.contains(outline_.values[output].name);
      states[output] = judge(output, is_kept ? goes_on : is_first, !is_kept && reads(State::kMask));
      hold(id, output, "makes");
    }
  }
}

Kept Chooser::kept() const {
  Kept kept;
  for (const auto& [id, entry] : choice_) kept.insert(id);
  return kept;
}

void Chooser::See(const ranges::Extents& run) {
  for (const auto& [name, extent] : run) seen_[name] = Join(seen_[name], extent);
  Choose();
}

// Whether it is neither 0 nor infinite in float32, but becomes so.
bool Chooser::IsLost(int value, const ranges::Extents& wide, const ranges::Extents& narrow) const {
  if (const std::optional<Literal>& literal = outline_.values[value].literal)
    return literal->vanishes || literal->overflows;
  const ranges::Extent* before = Find(wide, value);
  const ranges::Extent* after = Find(narrow, value);
  if (before == nullptr || after == nullptr) return false;
  if (before->range.IsFinite() && !after->range.IsFinite()) return true;
  return before->least > 0 &&
         (after->least == 0 || ranges::RoundNearest(before->least, outline_.narrow) == 0);
}

// Adds the node and those that its lost operands come through. Returns whether it has any.
bool Chooser::TraceLoss(int node, const ranges::Extents& wide, const ranges::Extents& narrow,
                        Kept& nodes) const {
  bool found = false;
  nodes.insert(node);
  Kept met;
  for (std::vector<int> waiting = {node}; !waiting.empty();) {
    const int id = waiting.back();
    waiting.pop_back();
    for (const int read : outline_.nodes[id].reads) {
      if (!IsLost(read, wide, narrow)) continue;
      found = true;
      const Value& value = outline_.values[read];
      if (value.literal || value.producer == kNone || !met.insert(value.producer).second) continue;
      nodes.insert(value.producer);
      waiting.push_back(value.producer);
    }
  }
  return found;
}

// The nodes that lead from the operands of `nodes` to a condition under which the NaN or Inf of
// `fault` is discarded. They must see those operands as it does, or they may let its fault pass.
Kept Chooser::GuardsOf(int fault, const Kept& nodes) const {
  std::set<int> operands;
  for (const int id : nodes)
    operands.insert(outline_.nodes[id].reads.begin(), outline_.nodes[id].reads.end());
  std::erase_if(operands, [&](int value) { return outline_.values[value].literal.has_value(); });
  std::set<int> derived = operands;
  std::set<int> spoilt;
  std::vector<int> waiting;
  for (const int id : outline_.top.nodes) {
    const NodeInfo& node = outline_.nodes[id];
    const auto reads = [&](const std::set<int>& values) {
      return std::ranges::any_of(node.reads, [&](int read) { return values.contains(read); });
    };
    if (!node.deep && reads(derived)) derived.insert(node.outputs.begin(), node.outputs.end());
    if (id != fault && !reads(spoilt)) continue;
    std::ranges::copy_if(node.reads, std::back_inserter(waiting),
                         [&](int read) { return outline_.values[read].dtype == DType::kBool; });
    std::ranges::copy_if(node.outputs, std::inserter(spoilt, spoilt.end()), [&](int output) {
      return output != kNone && old_spoilt_.contains(outline_.values[output].name);
    });
  }
  Kept guards;
  while (!waiting.empty()) {
    const int value = waiting.back();
    waiting.pop_back();
    if (!derived.contains(value) || operands.contains(value)) continue;
    const int id = outline_.values[value].producer;
    if (guards.insert(id).second)
      std::ranges::copy(outline_.nodes[id].reads, std::back_inserter(waiting));
  }
  return guards;
}

// An overflow that float32's ranges don't explain may begin earlier, as at a division by a sum that
// underflows. The nodes on the way from there need not be kept.
int Chooser::StartOfGrowth(int node, const ranges::Extents& narrow) const {
  const auto has_grown = [&](int value) {
    const ranges::Extent* before = Find(bounds_, value);
    const ranges::Extent* after = Find(narrow, value);
    return before != nullptr && after != nullptr && outline_.values[value].producer != kNone &&
           after->range.Magnitude() > kGrowth * before->range.Magnitude();
  };
  while (true) {
    const std::vector<int>& reads = outline_.nodes[node].reads;
    const auto grown = std::ranges::find_if(reads, has_grown);
    if (grown == reads.end()) return node;
    node = outline_.values[*grown].producer;
  }
}

// Adds the nearest narrow nodes before `node`, on the side where some are kept if there is one.
// Returns whether it found any.
bool Chooser::Widen(int node, bool past_products, Kept& nodes) const {
  const auto producers = [&](int id) {
    std::vector<int> found;
    for (const int read : outline_.nodes[id].reads) {
      const Value& value = outline_.values[read];
      if (value.IsWide() && !value.literal && value.producer != kNone)
        found.push_back(value.producer);
    }
    return found;
  };
  for (const bool every_side : {false, true}) {
    std::vector<int> waiting = producers(node);
    if (!every_side) std::erase_if(waiting, [&](int id) { return !IsWide(id); });
    bool grew = false;
    for (Kept met; !waiting.empty();) {
      const int id = waiting.back();
      waiting.pop_back();
      if (!met.insert(id).second) continue;
      if (IsWide(id)) {
        std::ranges::copy(producers(id), std::back_inserter(waiting));
      } else if (past_products || !outline_.nodes[id].deep) {
        grew |= nodes.insert(id).second;
      }
    }
    if (grew) return true;
  }
  return false;
}

bool Chooser::IsWide(int node) const {
  return choice_.contains(node) || !outline_.nodes[node].CanBeKept();
}

bool Chooser::AddsTo(const Kept& nodes) const {
  return !std::ranges::all_of(nodes, [&](int id) { return IsWide(id); });
}

ranges::Causes Chooser::NewCauses(const ranges::Suspect& suspect) const {
  const auto old = old_causes_.find(outline_.Original(suspect.tensor));
  if (old == old_causes_.end()) return suspect.causes;
  if (suspect.masked) return 0;
  // A fault that the original discards is new if it may now reach an output.
  if (old_masked_.contains(old->first)) return suspect.causes;
  return suspect.causes & ~old->second & ~ranges::kOverflow;
}

bool Chooser::HasDoubts(const ranges::GraphBounds& bounds) const {
  // Bounds that are loose in both types may hide a fault that only one has.
  return std::ranges::any_of(bounds.suspects, [&](const ranges::Suspect& suspect) {
    return !suspect.masked || NewCauses(suspect) != 0;
  });
}

bool Chooser::Mend(const Conversion& conversion, const ranges::GraphBounds& bounds) {
  const ranges::Extents narrow = ByOriginalNames(ExtentsOf(bounds), outline_);
  std::map<int, bool> faults;  // Whether it may be no more than the effect of loose bounds.
  Kept unmasked;
  for (const ranges::Suspect& suspect : bounds.suspects) {
    int id = conversion.origins.at(suspect.outer);
    const ranges::Causes causes = NewCauses(suspect);
    if (id == kNone || causes == 0) continue;
    const NodeInfo& node = outline_.nodes[id];
    // Choose has dealt with what is too large in float32 too.
    const bool too_large =
        std::ranges::any_of(node.outputs, [&](int output) { return Exceeds(bounds_, output); });
    if (causes == ranges::kOverflow &&
        (suspect.follows || node.deep || (too_large && !suspect.nested)))
      continue;
    if (causes == ranges::kOverflow && !suspect.nested) id = StartOfGrowth(id, narrow);
    if (!suspect.follows || !faults.contains(id)) faults[id] = suspect.follows && !suspect.nested;
    if (!suspect.nested && old_masked_.contains(outline_.Original(suspect.tensor)))
      unmasked.insert(id);
  }

  const Kept before = kept();
  for (const auto& [id, follows] : faults) {
    const auto [entry, is_new] = repairs_.try_emplace(id);
    Repair& repair = entry->second;
    if (!repair.proved) continue;
    if (TraceLoss(id, bounds_, narrow, repair.nodes) && is_new) repair.needed = repair.nodes;
    if (unmasked.contains(id)) {
      repair.guards.merge(GuardsOf(id, repair.nodes));
      repair.nodes.insert(repair.guards.begin(), repair.guards.end());
    }
    const bool grew = AddsTo(repair.nodes);
    const bool worth_trying = !follows || !repair.needed.empty();
    if (worth_trying && (grew || (!follows && repair.widenings++ < kMostWidenings &&
                                  Widen(id, false, repair.nodes))))
      continue;
    repair.nodes = repair.needed;
    repair.proved = false;
  }
  Choose();
  return kept() != before;
}

bool Chooser::Mend(const ranges::Extents& wide, const ranges::Extents& converted) {
  const ranges::Extents narrow = ByOriginalNames(converted, outline_);
  const auto is_spoilt = [&](int value) {
    const ranges::Extent* before = Find(wide, value);
    const ranges::Extent* after = Find(narrow, value);
    if (before == nullptr || after == nullptr || after->range.IsFinite()) return false;
    return before->range.IsFinite() || (after->range.nan && !before->range.nan);
  };
  const Kept before = kept();
  // The values that are spoilt for no fault that is to be mended, or for one that already is.
  std::set<int> excused;
  for (const int id : outline_.top.nodes) {
    const NodeInfo& node = outline_.nodes[id];
    const auto output = std::ranges::find_if(node.outputs, is_spoilt);
    if (output == node.outputs.end()) continue;
    const ranges::Interval& range = Find(narrow, *output)->range;
    const bool is_mask =
        !range.nan && !range.above && std::ranges::any_of(node.reads, [&](int read) {
          return is_spoilt(read) || (outline_.values[read].literal && IsLost(read, wide, narrow));
        });
    if (is_mask) continue;
    const bool follows =
        std::ranges::any_of(node.reads, [&](int read) { return excused.contains(read); });
    excused.insert(node.outputs.begin(), node.outputs.end());
    if (follows || old_masked_.contains(outline_.values[*output].name)) continue;
    Repair& repair = repairs_[id];
    TraceLoss(id, wide, narrow, repair.nodes);
    if (!AddsTo(repair.nodes)) Widen(id, true, repair.nodes);
    repair.needed = repair.nodes;
    repair.proved = false;
  }
  Choose();
  return kept() != before;
}

}  // namespace einloom::half
