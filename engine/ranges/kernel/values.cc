#include "engine/ranges/kernel/values.h"

#include <array>
#include <cmath>

#include "engine/ranges/scalar/operations.h"
#include "engine/value/fold.h"

namespace einloom::ranges::kernel {
namespace {

using scalar::IsFloat;

Interval BoundsOfBits(DType dtype, uint64_t bits) {
  const value::internal::Datum datum{.type = {dtype}, .bits = bits};
  const auto wide = value::internal::Fold(Op::kCast, {DType::kFloat64}, {&datum, 1});
  if (!wide) return Anything(dtype);
  const auto x = value::internal::FromBits<double>(wide->bits);
  if (IsFloat(dtype) || std::abs(x) < scalar::kExactIntegers) return Point(x);
  return Meet({std::nextafter(x, -kInfinity), std::nextafter(x, kInfinity)}, AnyNumber(dtype));
}

}  // namespace

Interval JoinOf(std::span<const Use> uses) {
  Interval all;
  for (const Use& use : uses) all = Join(all, use.bounds);
  return all;
}

ValueId Values::Add(ValueFacts facts) {
  work_.Spend(Work::kPerValue + 4 * std::ssize(facts.operands));
  if (facts.dtype == DType::kInt64 && facts.bounds.IsPoint() && facts.bounds.Magnitude() < 0x1p52)
    facts.linear = Region{static_cast<int64_t>(facts.bounds.lo)};
  facts_.push_back(std::move(facts));
  return next() - 1;
}

ValueId Values::OneOf(DType dtype, std::vector<Use> uses) {
  return Add({.dtype = dtype, .bounds = JoinOf(uses), .operands = std::move(uses)});
}

ValueId Values::Constant(DType dtype, uint64_t bits) {
  const auto [entry, is_new] = constants_.try_emplace({dtype, bits});
  if (is_new) entry->second = Add({dtype, BoundsOfBits(dtype, bits)});
  return entry->second;
}

ValueId Values::Share(Key key, ValueFacts facts) {
  const auto [entry, is_new] = shared_.try_emplace(std::move(key), next());
  if (is_new) {
    keys_.push_back(entry);
    return Add(std::move(facts));
  }
  // More may be known of its operands by now.
  work_.Spend(Work::kPerValue);
  Restrict(entry->second, facts.bounds, 0);
  return entry->second;
}

ValueId Values::Apply(Op op, DType dtype, std::span<const ValueId> operands) {
  ValueFacts facts{.dtype = dtype, .op = op};
  Key key = {static_cast<int64_t>(op), static_cast<int64_t>(dtype)};
  for (const ValueId id : operands) {
    facts.operands.push_back(UseOf(id));
    key.push_back(id);
  }
  if (op == Op::kSelect) {
    const Interval condition = facts.operands[0].bounds;
    if (condition.IsPoint() || operands[1] == operands[2])
      return operands[condition.lo != 0 ? 1 : 2];
    facts.operands[1].bounds = BoundsIf(operands[1], operands[0], Point(1));
    facts.operands[2].bounds = BoundsIf(operands[2], operands[0], Point(0));
  }
  facts.bounds = Evaluate(op, dtype, facts.operands);
  if (dtype == DType::kInt64 && operands.size() == 2) {
    facts.linear = Linearise(op, operands[0], operands[1]);
    if (facts.linear) facts.bounds = Meet(facts.bounds, facts.linear->Offsets());
  }
  return Share(std::move(key), std::move(facts));
}

Interval Values::Evaluate(Op op, DType dtype, std::span<const Use> operands) const {
  std::array<Interval, 3> bounds;
  std::ranges::transform(operands, bounds.begin(), &Use::bounds);
  const bool same = operands.size() > 1 && operands[0].id == operands[1].id;
  Interval result = (same ? ApplyToSame : ranges::Apply)(
      op, dtype, facts_[operands.back().id].dtype, std::span(bounds).first(operands.size()));
  if (op != Op::kSub || !IsFloat(dtype)) return result;
  const Interval not_negative{.lo = 0, .hi = kInfinity, .above = true, .nan = true};
  if (NeverExceeds(operands[1].id, operands[0].id)) result = Meet(result, not_negative);
  if (NeverExceeds(operands[0].id, operands[1].id))
    result = Meet(result, scalar::Negate(not_negative));
  return result;
}

ValueId Values::Uncast(ValueId id) const {
  while (facts_[id].op == Op::kCast) {
    const DType to = facts_[id].dtype;
    const ValueId operand = facts_[id].operands[0].id;
    const DType from = facts_[operand].dtype;
    if (!IsFloat(from) || !IsFloat(to) || ElementSize(to) <= ElementSize(from)) break;
    id = operand;
  }
  return id;
}

std::optional<std::pair<ValueId, ValueId>> Values::GreaterOf(ValueId id) const {
  const auto operand = [&](const ValueFacts& facts, int i) { return Uncast(facts.operands[i].id); };
  const ValueFacts& facts = facts_[Uncast(id)];
  if (facts.op == Op::kMax) return std::pair(operand(facts, 0), operand(facts, 1));
  if (facts.op != Op::kSelect) return std::nullopt;
  const ValueFacts& test = facts_[facts.operands[0].id];
  if (test.op != Op::kLess && test.op != Op::kLessEqual) return std::nullopt;
  const std::pair compared(operand(test, 0), operand(test, 1));
  if (compared != std::pair(operand(facts, 2), operand(facts, 1))) return std::nullopt;
  return compared;
}

bool Values::IsAmong(ValueId x, ValueId top) const {
  const Cells* cell = facts_[Uncast(x)].loaded_from.get();
  const Cells* all = facts_[Uncast(top)].at_least.get();
  return cell != nullptr && all != nullptr && cell->since == all->since &&
         Covers(all->region, cell->region);
}

bool Values::NeverExceeds(ValueId a, ValueId b) const {
  constexpr size_t kMostOrders = 32;
  const std::pair order(Uncast(a), Uncast(b));
  const auto recent = std::span(orders_).last(std::min(orders_.size(), kMostOrders));
  if (std::ranges::find(recent, order) != recent.end() || IsAmong(a, b)) return true;
  const auto greater = GreaterOf(b);
  return greater && (greater->first == order.first || greater->second == order.first);
}

Region Values::LinearOf(ValueId id) const {
  return facts_[id].linear.value_or(Region{0, {{.symbol = id}}});
}

std::optional<Region> Values::Linearise(Op op, ValueId a, ValueId b) const {
  if (op == Op::kAdd || op == Op::kSub)
    return Refresh(Combine(LinearOf(a), op == Op::kAdd ? 1 : -1, LinearOf(b)));
  if (op != Op::kMul) return std::nullopt;
  Region x = LinearOf(a);
  Region factor = LinearOf(b);
  if (x.summands.empty()) std::swap(x, factor);
  if (!factor.summands.empty()) return std::nullopt;
  int64_t largest = std::abs(x.start);
  for (const Summand& summand : x.summands) largest = std::max(largest, std::abs(summand.stride));
  if (int64_t product = 0; __builtin_mul_overflow(largest, factor.start, &product))
    return std::nullopt;
  return Refresh(Combine({}, factor.start, x));
}

std::optional<Region> Values::CellAt(ValueId offset) const { return Refresh(LinearOf(offset)); }

std::optional<Region> Values::Refresh(Region region) const {
  for (Summand& summand : region.summands) {
    if (summand.symbol == kNoValue) continue;
    const Interval& bounds = facts_[summand.symbol].bounds;
    if (!bounds.HasNumbers() || bounds.Magnitude() >= scalar::kExactIntegers) return std::nullopt;
    summand.lo = static_cast<int64_t>(bounds.lo);
    summand.hi = static_cast<int64_t>(bounds.hi);
  }
  return region.IsModest() ? std::optional(std::move(region)) : std::nullopt;
}

Interval Values::BoundsIf(ValueId id, ValueId given, const Interval& bounds) {
  const Mark mark = Here();
  Interval result;
  if (Restrict(given, bounds)) {
    ValueId oldest = given;
    for (const Use& use : std::span(narrowings_).subspan(mark.narrowings))
      oldest = std::min(oldest, use.id);
    result = Reevaluate(id, oldest, kDepth);
  }
  GoBack(mark);
  return result;
}

// No value before `oldest` has been narrowed.
Interval Values::Reevaluate(ValueId id, ValueId oldest, int depth) {
  const ValueFacts& facts = facts_[id];
  if (id <= oldest || depth == 0 || !facts.op) return facts.bounds;
  work_.Spend(Work::kPerValue / 4);
  std::vector<Use> operands = facts.operands;
  for (Use& use : operands) use.bounds = Meet(Reevaluate(use.id, oldest, depth - 1), use.bounds);
  return Meet(Evaluate(*facts.op, facts.dtype, operands), facts.bounds);
}

void Values::GoBack(const Mark& mark) {
  for (; narrowings_.size() > mark.narrowings; narrowings_.pop_back())
    facts_[narrowings_.back().id].bounds = narrowings_.back().bounds;
  for (; keys_.size() > mark.keys; keys_.pop_back()) shared_.erase(keys_.back());
  orders_.resize(mark.orders);
}

}  // namespace einloom::ranges::kernel
