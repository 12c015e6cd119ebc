#include "engine/value/ir/spans.h"

#include <array>

namespace einloom::value::ir {
namespace {

constexpr int kMostDepth = 24;
constexpr int kMostLogicalDepth = 6;

}  // namespace

// NOLINTBEGIN(misc-no-recursion): `depth` limits it.
std::optional<Span> Spans::Of(Id id, int depth) {
  if (before_.function()[id].type != Type{DType::kInt64} || depth > kMostDepth) return std::nullopt;
  if (IsInvariant(id)) return Span{id, id, before_.Constant(true)};
  if (const auto found = known_.find(id); found != known_.end()) return found->second;
  const std::optional<Span> span = Find(Instruction(before_.function()[id]), depth + 1);
  return known_[id] = span;
}

std::optional<Span> Spans::Find(const Instruction& instruction, int depth) {
  const std::vector<Id>& in = instruction.operands;
  const bool is_index = IsFor(instruction) && instruction.number > 0;
  if (!is_index && (instruction.kind != Kind::kApply || in.size() < 2)) return std::nullopt;
  const std::optional<Span> a = Of(in[in.size() - 2], depth);
  const std::optional<Span> b = a ? Of(in.back(), depth) : std::nullopt;
  if (!a || !b) return std::nullopt;
  if (!is_index) return Combine(instruction.op, *a, *b);
  // If the end is the least integer, the loop has no rounds, and its index needs no span.
  return Span{a->low, before_.Apply(Op::kSub, {b->high, before_.Int(1)}), Both(a->valid, b->valid)};
}

std::optional<Id> Spans::Surely(Id condition, bool truth, int depth) {
  if (IsInvariant(condition)) return truth ? condition : before_.Apply(Op::kNot, {condition});
  const Instruction test = before_.function()[condition];
  if (test.kind != Kind::kApply || depth > kMostLogicalDepth) return std::nullopt;
  if (test.op == Op::kNot) return Surely(test.operands[0], !truth, depth + 1);
  if (test.op == Op::kAnd || test.op == Op::kOr) {
    const std::optional<Id> a = Surely(test.operands[0], truth, depth + 1);
    const std::optional<Id> b = Surely(test.operands[1], truth, depth + 1);
    const bool needs_both = (test.op == Op::kAnd) == truth;
    if (a && b) return before_.Apply(needs_both ? Op::kAnd : Op::kOr, {*a, *b});
    if (needs_both) return std::nullopt;
    return a ? a : b;
  }
  if (test.op != Op::kLess && test.op != Op::kLessEqual) return std::nullopt;
  const std::optional<Span> lower = Of(test.operands[truth ? 0 : 1]);
  const std::optional<Span> upper = Of(test.operands[truth ? 1 : 0]);
  if (!lower || !upper) return std::nullopt;
  const Op order = (test.op == Op::kLess) == truth ? Op::kLess : Op::kLessEqual;
  return Both(before_.Apply(order, {lower->high, upper->low}), Both(lower->valid, upper->valid));
}
// NOLINTEND(misc-no-recursion)

// Sums and products of two such numbers can't wrap.
Id Spans::IsModest(const Span& span) {
  constexpr int64_t kMost = int64_t{1} << 31;
  const Id above = before_.Apply(Op::kLessEqual, {before_.Int(-kMost), span.low});
  return Both(span.valid,
              Both(above, before_.Apply(Op::kLessEqual, {span.high, before_.Int(kMost)})));
}

std::optional<Span> Spans::Combine(Op op, const Span& a, const Span& b) {
  const auto apply = [&](Op which, Id x, Id y) { return before_.Apply(which, {x, y}); };
  const Id valid = Both(IsModest(a), IsModest(b));
  switch (op) {
    case Op::kAdd:
    case Op::kMin:
    case Op::kMax:
      return Span{apply(op, a.low, b.low), apply(op, a.high, b.high), valid};
    case Op::kSub:
      return Span{apply(op, a.low, b.high), apply(op, a.high, b.low), valid};
    case Op::kSelect:
      return Span{apply(Op::kMin, a.low, b.low), apply(Op::kMax, a.high, b.high), valid};
    case Op::kMul: {
      const std::array corners = {apply(op, a.low, b.low), apply(op, a.low, b.high),
                                  apply(op, a.high, b.low), apply(op, a.high, b.high)};
      const auto extreme = [&](Op which) {
        const Id first = apply(which, corners[0], corners[1]);
        return apply(which, first, apply(which, corners[2], corners[3]));
      };
      return Span{extreme(Op::kMin), extreme(Op::kMax), valid};
    }
    default:
      return std::nullopt;
  }
}

}  // namespace einloom::value::ir
