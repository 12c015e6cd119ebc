// What the bounds of a value say about its operands. This is how a condition reaches the numbers
// that it tests.
#include "engine/ranges/kernel/values.h"
#include "engine/ranges/scalar/operations.h"

namespace einloom::ranges::kernel {
namespace {

bool Satisfies(Order order, Op comparison) {
  if (comparison == Op::kNotEqual) return order != Order::kEqual;
  return (order == Order::kLess && comparison != Op::kEqual) ||
         (order == Order::kEqual && comparison != Op::kLess);
}

// The values of a float type that are among `x`.
Interval Inward(const Interval& x, DType dtype) {
  return {RoundUp(x.lo, dtype), RoundDown(x.hi, dtype), x.below, x.above, x.nan};
}

}  // namespace

bool Values::Restrict(ValueId id, const Interval& bounds, int depth) {
  work_.Spend(2);
  ValueFacts& facts = facts_[id];
  const Interval narrower = Meet(facts.bounds, bounds);
  if (narrower.IsEmpty()) return false;
  if (narrower == facts.bounds) return true;
  narrowings_.push_back({id, std::exchange(facts.bounds, narrower)});
  return depth == 0 || RestrictOperands(facts, depth - 1);
}

// A bool that has been narrowed is known.
bool Values::RestrictOperands(const ValueFacts& facts, int depth) {
  if (!facts.op) return true;
  const Interval bounds = facts.bounds;
  const bool logical = facts.dtype == DType::kBool;
  const bool is_float = scalar::IsFloat(facts.dtype);
  const ValueId first = facts.operands[0].id;
  const ValueId last = facts.operands.back().id;
  switch (*facts.op) {
    case Op::kEqual:
    case Op::kNotEqual:
    case Op::kLess:
    case Op::kLessEqual:
      return RestrictCompared(facts, depth);
    case Op::kNot:
      return !logical || Restrict(first, Point(1 - bounds.lo), depth);
    case Op::kAnd:
    case Op::kOr: {
      if (!logical) return true;
      const Interval neutral = Point(facts.op == Op::kAnd ? 1 : 0);
      if (bounds == neutral) return Restrict(first, bounds, depth) && Restrict(last, bounds, depth);
      if (facts_[first].bounds == neutral) return Restrict(last, bounds, depth);
      return facts_[last].bounds != neutral || Restrict(first, bounds, depth);
    }
    case Op::kSelect:
      for (const int side : {1, 2}) {
        if (!Meet(facts.operands[3 - side].bounds, bounds).IsEmpty()) continue;
        return Restrict(first, Point(2 - side), depth) &&
               Restrict(facts.operands[side].id, bounds, depth);
      }
      return true;
    case Op::kCast: {
      const DType from = facts_[first].dtype;
      if (logical) return bounds.lo != 0 || Restrict(first, Point(0), depth);
      if (is_float != scalar::IsFloat(from)) return true;
      if (!Contains(AnyNumber(facts.dtype), AnyNumber(from))) return true;
      if (is_float && ElementSize(facts.dtype) == ElementSize(from)) return true;
      return Restrict(first, is_float ? Inward(bounds, from) : bounds, depth);
    }
    case Op::kAbs:
      return !is_float || Restrict(first, Join(bounds, scalar::Negate(bounds)), depth);
    case Op::kNeg:
      return !is_float || Restrict(first, scalar::Negate(bounds), depth);
    default:
      return true;
  }
}

bool Values::RestrictCompared(const ValueFacts& facts, int depth) {
  if (!facts.op) return true;
  const bool truth = facts.bounds.lo != 0;
  const ValueId a = facts.operands[0].id;
  const ValueId b = facts.operands[1].id;
  const auto allowed = [op = *facts.op, truth](Order order) {
    return Satisfies(order, op) == truth;
  };
  if (a == b) {
    Interval bounds = allowed(Order::kEqual) ? facts_[a].bounds : Interval{};
    bounds.nan = allowed(Order::kUnordered);
    return Restrict(a, bounds, depth);
  }
  Interval all_a;
  Interval all_b;
  for (const Order order : {Order::kLess, Order::kEqual, Order::kGreater, Order::kUnordered}) {
    Interval x = facts_[a].bounds;
    Interval y = facts_[b].bounds;
    if (!allowed(order) || !Narrow(order, facts_[a].dtype, x, y)) continue;
    all_a = Join(all_a, x);
    all_b = Join(all_b, y);
  }
  if (!allowed(Order::kGreater)) orders_.emplace_back(Uncast(a), Uncast(b));
  if (!allowed(Order::kLess)) orders_.emplace_back(Uncast(b), Uncast(a));
  return Restrict(a, all_a, depth) && Restrict(b, all_b, depth);
}

}  // namespace einloom::ranges::kernel
