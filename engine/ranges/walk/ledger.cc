#include "engine/ranges/walk/ledger.h"

#include <algorithm>

namespace einloom::ranges {
namespace {

constexpr size_t kLongestChain = 12;

bool IsFloat(const Value& value) {
  return KindOf(value.type.dtype.value_or(DType::kFloat32)) >= DTypeKind::kFloat;
}

// Of the inputs that vary, the float of the greatest magnitude. Null if none varies.
const Value* Weightiest(const Values& inputs) {
  const auto weight = [](const Value& input) -> double {
    if (!input.hulls || input.IsConstant()) return -2;
    return IsFloat(input) ? (*input.hulls)[kUnspoiltRuns].Magnitude() : -1;
  };
  const auto found = std::ranges::max_element(inputs, {}, weight);
  return found == inputs.end() || weight(*found) < -1 ? nullptr : &*found;
}

}  // namespace

bool Ledger::IsSpoilt(const Value& value) const {
  return value.record >= 0 &&
         (records_[value.record].suspect >= 0 || !records_[value.record].spoilers.empty());
}

// To be finite is not enough. Exp turns -Inf into a 0 that it would not give otherwise, and a Log
// that makes -Inf of that 0 again is no suspect of its own.
bool Ledger::IsClean(const Value& value) const {
  if (!value.hulls) return false;
  const Hulls& hulls = *value.hulls;
  if (!hulls[kAllRuns].IsFinite() || hulls[kAllRuns] != hulls[kUnspoiltRuns]) return false;
  TermBounds& terms = maker_.terms();
  return !value.term ||
         terms.Blocks(value.term, kAllRuns) == terms.Blocks(value.term, kUnspoiltRuns);
}

void Ledger::RecordSource(const std::string& name, Value& value) {
  value.record = static_cast<int>(records_.size());
  records_.push_back({{.tensor = name, .range = value.hulls.value_or(Hulls())[kUnspoiltRuns]}});
}

void Ledger::RecordResult(const model::Op& op, size_t output, const Values& inputs, Value& value) {
  const Hulls hulls = value.hulls.value_or(Hulls());
  Record record{{op.site->name, op.site->op_type, op.node->outputs[output], hulls[kUnspoiltRuns]}};
  if (const Value* input = Weightiest(inputs)) record.before = input->record;
  for (const Value& input : inputs) {
    if (IsSpoilt(input)) record.spoilers.push_back(input.record);
  }
  if (!record.spoilers.empty() && IsClean(value)) record.spoilers.clear();
  value.record = static_cast<int>(records_.size());
  records_.push_back(std::move(record));
}

void Ledger::RecordAlternative(const Value& other, Value& value) {
  if (!IsSpoilt(other) || other.record == value.record) return;
  Record record = records_[value.record];
  record.spoilers.push_back(other.record);
  value.record = static_cast<int>(records_.size());
  records_.push_back(std::move(record));
}

const Value* Ledger::OperandAtFault(const model::Op& op, const Values& inputs,
                                    Causes causes) const {
  const auto first_that = [&](const auto& holds) -> const Value* {
    const auto found = std::ranges::find_if(inputs, [&](const Value& input) {
      return input.record >= 0 && holds(maker_.HullsOf(input)[kUnspoiltRuns]);
    });
    return found == inputs.end() ? nullptr : &*found;
  };
  if ((op.site->op_type == "Div" || op.site->op_type == "Mod") && op.what.definition != nullptr) {
    const Interval divisor = maker_.HullsOf(inputs[1])[kUnspoiltRuns];
    if (divisor.lo < 1 && divisor.hi > -1 &&
        ((causes & kDivisionByZero) != 0 || !inputs[1].IsConstant()))
      return &inputs[1];
  }
  if ((causes & (kNanGiven | kInfinityGiven | kIndeterminate)) != 0) {
    if (const Value* input = first_that([](const Interval& hull) { return !hull.IsFinite(); }))
      return input;
  }
  const Value* weightiest = Weightiest(inputs);
  return weightiest != nullptr ? weightiest
                               : first_that([](const Interval& /*hull*/) { return true; });
}

void Ledger::Accuse(const model::Op& op, const Values& inputs,
                    const std::vector<const Value*>& results, Causes causes,
                    const std::string& why_unknown, std::string_view peer_note) {
  const auto [entry, is_new] = suspect_of_.try_emplace(&op, static_cast<int>(suspects_.size()));
  for (const Value* result : results) records_[result->record].suspect = entry->second;
  if (!is_new) {
    excused_.erase(entry->second);
    suspects_[entry->second].causes |= causes;
    return;
  }
  Suspect suspect{.node = op.site->name,
                  .op_type = op.site->op_type,
                  .tensor = results.empty() ? "" : records_[results[0]->record].link.tensor,
                  .outer = outer_,
                  .nested = nested_,
                  .causes = causes,
                  .why_unknown = why_unknown,
                  .peer_note = peer_note,
                  .follows = std::ranges::any_of(inputs, &Value::saturated)};
  if (const Value* operand = OperandAtFault(op, inputs, causes)) {
    for (int at = operand->record; at >= 0 && suspect.chain.size() < kLongestChain;
         at = records_[at].before)
      suspect.chain.insert(suspect.chain.begin(), records_[at].link);
    suspect.chain.back().range = maker_.HullsOf(*operand)[kUnspoiltRuns];
  }
  suspects_.push_back(std::move(suspect));
}

void Ledger::AccuseIfSeen(const model::Op& op, const Values& inputs, const Value& result) {
  const bool excused = !suspect_of_.contains(&op) || excused_.contains(suspect_of_.at(&op));
  Accuse(op, inputs, {&result}, op.site->op_type == "Log" ? kLogOfZero : kOverflow, "");
  if (excused) excused_.insert(suspect_of_.at(&op));
}

void Ledger::AccuseSource(const Value& value, Causes cause) {
  Record& record = records_[value.record];
  record.suspect = static_cast<int>(suspects_.size());
  const Link& link = record.link;
  suspects_.push_back({.node = link.node.empty() ? link.tensor : link.node,
                       .op_type = link.op_type,
                       .tensor = link.tensor,
                       .outer = outer_,
                       .causes = cause});
}

std::vector<Suspect> Ledger::Finish(const Values& outputs) && {
  for (Suspect& suspect : suspects_) suspect.masked = (suspect.causes & kNothingKnown) == 0;
  std::vector<bool> reaches(records_.size());
  for (const Value& output : outputs)
    reaches[output.record] = !maker_.HullsOf(output)[kAllRuns].IsFinite();
  for (size_t at = records_.size(); at-- > 0;) {
    if (!reaches[at]) continue;
    if (records_[at].suspect >= 0) suspects_[records_[at].suspect].masked = false;
    for (const int spoiler : records_[at].spoilers) reaches[spoiler] = true;
  }
  std::vector<Suspect> kept;
  for (int i = 0; i < std::ssize(suspects_); ++i) {
    if (!excused_.contains(i) || (!HasSuspects() && !suspects_[i].masked))
      kept.push_back(std::move(suspects_[i]));
  }
  return kept;
}

}  // namespace einloom::ranges
