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
  Node& node = nodes_[id];
  const Interval narrower = Meet(node.bounds, bounds);
  if (narrower.IsEmpty()) return false;
  if (narrower == node.bounds) return true;
  narrowings_.push_back({id, std::exchange(node.bounds, narrower)});
  return depth == 0 || RestrictOperands(node, depth - 1);
}

// A bool that has been narrowed is known.
bool Values::RestrictOperands(const Node& node, int depth) {
  if (!node.op) return true;
  const Interval bounds = node.bounds;
  const bool logical = node.dtype == DType::kBool;
  const bool is_float = scalar::IsFloat(node.dtype);
  const ValueId first = node.operands[0].id;
  const ValueId last = node.operands.back().id;
  switch (*node.op) {
    case Op::kEqual:
    case Op::kNotEqual:
    case Op::kLess:
    case Op::kLessEqual:
      return RestrictCompared(node, depth);
    case Op::kNot:
      return !logical || Restrict(first, Point(1 - bounds.lo), depth);
    case Op::kAnd:
    case Op::kOr: {
      if (!logical) return true;
      const Interval neutral = Point(node.op == Op::kAnd ? 1 : 0);
      if (bounds == neutral) return Restrict(first, bounds, depth) && Restrict(last, bounds, depth);
      if (nodes_[first].bounds == neutral) return Restrict(last, bounds, depth);
      return nodes_[last].bounds != neutral || Restrict(first, bounds, depth);
    }
    case Op::kSelect:
      for (const int side : {1, 2}) {
        if (!Meet(node.operands[3 - side].bounds, bounds).IsEmpty()) continue;
        return Restrict(first, Point(2 - side), depth) &&
               Restrict(node.operands[side].id, bounds, depth);
      }
      return true;
    case Op::kCast: {
      const DType from = nodes_[first].dtype;
      if (logical) return bounds.lo != 0 || Restrict(first, Point(0), depth);
      if (is_float != scalar::IsFloat(from)) return true;
      if (!Contains(AnyNumber(node.dtype), AnyNumber(from))) return true;
      if (is_float && ElementSize(node.dtype) == ElementSize(from)) return true;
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

bool Values::RestrictCompared(const Node& node, int depth) {
  if (!node.op) return true;
  const bool truth = node.bounds.lo != 0;
  const ValueId a = node.operands[0].id;
  const ValueId b = node.operands[1].id;
  const auto allowed = [op = *node.op, truth](Order order) {
    return Satisfies(order, op) == truth;
  };
  if (a == b) {
    Interval bounds = allowed(Order::kEqual) ? nodes_[a].bounds : Interval{};
    bounds.nan = allowed(Order::kUnordered);
    return Restrict(a, bounds, depth);
  }
  Interval all_a;
  Interval all_b;
  for (const Order order : {Order::kLess, Order::kEqual, Order::kGreater, Order::kUnordered}) {
    Interval x = nodes_[a].bounds;
    Interval y = nodes_[b].bounds;
    if (!allowed(order) || !Narrow(order, nodes_[a].dtype, x, y)) continue;
    all_a = Join(all_a, x);
    all_b = Join(all_b, y);
  }
  if (!allowed(Order::kGreater)) orders_.emplace_back(Uncast(a), Uncast(b));
  if (!allowed(Order::kLess)) orders_.emplace_back(Uncast(b), Uncast(a));
  return Restrict(a, all_a, depth) && Restrict(b, all_b, depth);
}

}  // namespace einloom::ranges::kernel
