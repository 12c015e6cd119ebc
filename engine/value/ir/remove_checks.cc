// Keeps an interval for each integer and bool register, which holds for all of its lanes. An
// operation that might wrap gets the whole range of its type.
#include <algorithm>
#include <utility>

#include "engine/value/ir/passes.h"

namespace einloom::value::ir {
namespace {

__extension__ using Wide = __int128;

struct Interval {
  Wide low = 0;
  Wide high = 0;

  bool Is(Wide value) const { return low == value && high == value; }
};

Interval WholeRange(DType dtype) {
  if (dtype == DType::kBool) return {0, 1};
  const Wide count = Wide{1} << (8 * ElementSize(dtype));
  return IsSignedInteger(dtype) ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

Interval Hull(std::initializer_list<Wide> values) { return {std::min(values), std::max(values)}; }

Interval Outcome(bool surely, bool surely_not) {
  return {surely ? 1 : 0, surely || !surely_not ? 1 : 0};
}

class Prover {
 public:
  explicit Prover(Function& function) : function_(function) {
    for (const Instruction& instruction : function.instructions) {
      Interval range = WholeRange(instruction.type.dtype);
      if (instruction.kind == Kind::kConstant && instruction.lanes.size() == 1) {
        const uint64_t bits = instruction.lanes[0];
        range.low = range.high = range.low < 0 ? Wide{static_cast<int64_t>(bits)} : Wide{bits};
      }
      ranges_.push_back(range);
    }
  }

  void Visit(Block& block) {
    Block kept;
    for (const Id id : block) {
      if (Visit(id, function_[id])) kept.push_back(id);
    }
    block = std::move(kept);
  }

 private:
  bool IsFloat(Id id) const { return KindOf(function_[id].type.dtype) == DTypeKind::kFloat; }

  // Returns whether to keep it.
  bool Visit(Id id, Instruction& instruction) {
    const std::vector<Id>& in = instruction.operands;
    if (instruction.kind == Kind::kCheck) {
      if (ranges_[in[0]].Is(1)) return false;
      Assume(in[0], true);
    } else if (instruction.kind == Kind::kApply && !IsFloat(id) && !IsFloat(in.back())) {
      const Interval range = Evaluate(instruction, ranges_[id]);
      if (range.low >= ranges_[id].low && range.high <= ranges_[id].high) ranges_[id] = range;
    } else if (instruction.kind == Kind::kFor || instruction.kind == Kind::kParallelFor) {
      ranges_[id] = IndexRange(ranges_[in[0]], ranges_[in[1]], instruction.number);
    }
    for (size_t i = 0; i < instruction.blocks.size(); ++i) {
      const size_t outer = undo_.size();
      if (instruction.kind == Kind::kIf) Assume(in[0], i == 0);
      Visit(instruction.blocks[i]);
      for (; undo_.size() > outer; undo_.pop_back())
        ranges_[undo_.back().first] = undo_.back().second;
    }
    return true;
  }

  static Interval IndexRange(Interval begin, Interval end, Wide step) {
    Interval range =
        step > 0 ? Interval{begin.low, end.high - 1} : Interval{end.low + 1, begin.high};
    if (range.low > range.high) return begin;  // It never runs.
    if (begin.low == begin.high) {
      const Wide slack = (range.high - range.low) % step;
      step > 0 ? range.high -= slack : range.low += slack;
    }
    return range;
  }

  Interval Evaluate(const Instruction& instruction, Interval unknown) const {
    const Interval a = ranges_[instruction.operands[0]];
    const Interval b = ranges_[instruction.operands[instruction.operands.size() > 1 ? 1 : 0]];
    const bool logical = instruction.type.dtype == DType::kBool;
    const bool apart = a.high < b.low || b.high < a.low;
    const bool same = a.Is(b.low) && b.Is(a.low);
    constexpr Wide kLargestFactor = Wide{1} << 63;
    // clang-format off
    switch (instruction.op) {
      case Op::kAdd: return {a.low + b.low, a.high + b.high};
      case Op::kSub: return {a.low - b.high, a.high - b.low};
      case Op::kNeg: return {-a.high, -a.low};
      case Op::kAbs: return {std::max({Wide{0}, a.low, -a.high}), std::max(-a.low, a.high)};
      case Op::kMin: return {std::min(a.low, b.low), std::min(a.high, b.high)};
      case Op::kMax: return {std::max(a.low, b.low), std::max(a.high, b.high)};
      case Op::kMul:
        if (std::max(a.high, b.high) > kLargestFactor) return unknown;
        return Hull({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
      case Op::kDiv:
        if (b.low <= 0) return unknown;
        return Hull({a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high});
      case Op::kRem:
        if (b.low <= 0) return unknown;
        return {std::clamp<Wide>(a.low, 1 - b.high, 0), std::clamp<Wide>(a.high, 0, b.high - 1)};
      case Op::kShiftRight:
        return a.low >= 0 && b.low >= 0 && b.low < 64 ? Interval{0, a.high >> b.low} : unknown;
      case Op::kAnd:
        if (logical) return {a.low & b.low, a.high & b.high};
        if (a.low < 0 && b.low < 0) return unknown;
        return {0, std::min(a.low < 0 ? b.high : a.high, b.low < 0 ? a.high : b.high)};
      case Op::kOr: return logical ? Interval{a.low | b.low, a.high | b.high} : unknown;
      case Op::kNot: return logical ? Interval{1 - a.high, 1 - a.low} : unknown;
      case Op::kEqual: return Outcome(same, apart);
      case Op::kNotEqual: return Outcome(apart, same);
      case Op::kLess: return Outcome(a.high < b.low, a.low >= b.high);
      case Op::kLessEqual: return Outcome(a.high <= b.low, a.low > b.high);
      case Op::kCast: return a;
      case Op::kSelect: {
        const Interval c = ranges_[instruction.operands[2]];
        return a.Is(1) ? b : a.Is(0) ? c : Hull({b.low, b.high, c.low, c.high});
      }
      default: return unknown;
    }
    // clang-format on
  }

  // If the two don't meet, the code is never reached, and any interval will do.
  void Narrow(Id id, Wide low, Wide high) {
    const Interval old = ranges_[id];
    const Interval range{std::max(old.low, low), std::min(old.high, high)};
    if (range.low > range.high) return;
    undo_.emplace_back(id, old);
    ranges_[id] = range;
    const Instruction& instruction = function_[id];
    if (instruction.kind != Kind::kApply || instruction.op != Op::kCast) return;
    const Id source = instruction.operands[0];
    const Interval whole = WholeRange(instruction.type.dtype);
    if (!IsFloat(source) && ranges_[source].low >= whole.low &&
        ranges_[source].high <= whole.high) {
      Narrow(source, range.low, range.high);
    }
  }

  // a + gap <= b.
  void AssumeBelow(Id a, Id b, Wide gap) {
    const Interval x = ranges_[a];
    const Interval y = ranges_[b];
    Narrow(a, x.low, y.high - gap);
    Narrow(b, x.low + gap, y.high);
  }

  void Assume(Id condition, bool truth, int depth = 0) {
    constexpr int kMostDepth = 16;
    if (ranges_[condition].Is(truth ? 1 : 0) || depth > kMostDepth) return;
    Narrow(condition, truth ? 1 : 0, truth ? 1 : 0);
    const Instruction& instruction = function_[condition];
    if (instruction.kind != Kind::kApply || IsFloat(instruction.operands[0])) return;
    const Op op = instruction.op;
    const Id a = instruction.operands[0];
    const Id b = instruction.operands.back();
    if (op == Op::kNot) {
      Assume(a, !truth, depth + 1);
    } else if (op == (truth ? Op::kAnd : Op::kOr)) {
      Assume(a, truth, depth + 1);
      Assume(b, truth, depth + 1);
    } else if (op == Op::kLess || op == Op::kLessEqual) {
      AssumeBelow(truth ? a : b, truth ? b : a, truth == (op == Op::kLess) ? 1 : 0);
    } else if (op == (truth ? Op::kEqual : Op::kNotEqual)) {
      AssumeBelow(a, b, 0);
      AssumeBelow(b, a, 0);
    } else if (op == Op::kEqual || op == Op::kNotEqual) {
      if (ranges_[b].Is(ranges_[a].low)) AssumeBelow(b, a, 1);
      if (ranges_[b].Is(ranges_[a].high)) AssumeBelow(a, b, 1);
    }
  }

  Function& function_;
  std::vector<Interval> ranges_;
  std::vector<std::pair<Id, Interval>> undo_;  // What the open blocks have narrowed.
};

}  // namespace

void RemoveChecks(Function& function) { Prover(function).Visit(function.body); }

}  // namespace einloom::value::ir
