#include "engine/ranges/kernel/lineage.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "engine/ranges/scalar/operations.h"

namespace einloom::ranges::kernel {
namespace {

using scalar::IsFloat;

// A float32 may be added to in float64. Sums are monotone, so the next float32 bounds the effect.
Interval Outward(const Interval& x, DType dtype) {
  if (!IsFloat(dtype) || !x.HasNumbers()) return x;
  return Join(x, scalar::FromEnds(RoundDown(x.lo, dtype), RoundUp(x.hi, dtype), dtype));
}

bool MayWrap(Op op, DType dtype, std::span<const Use> operands) {
  if (IsFloat(dtype) || (op != Op::kAdd && op != Op::kSub && op != Op::kFma)) return false;
  std::array<Interval, 3> bounds;
  std::ranges::transform(operands, bounds.begin(), &Use::bounds);
  return Apply(op, dtype, dtype, std::span(bounds).first(operands.size())) == AnyNumber(dtype);
}

class Tracer {
 public:
  Tracer(const Values& values, std::span<const ValueId> heads, DType dtype, Work& work)
      : values_(values),
        dtype_(dtype),
        first_(heads.empty() ? values.next() : std::ranges::min(heads)),
        inherits_(values.next() - first_) {
    work.Spend(std::ssize(inherits_));
    for (const ValueId head : heads) inherits_[head - first_] = true;
    for (ValueId id = first_; id < values.next(); ++id) {
      const std::span<const Use> parents = ParentsOf(values[id]);
      if (std::ranges::any_of(parents, [&](const Use& use) { return Inherits(use); }))
        inherits_[id - first_] = true;
    }
  }

  Lineage Run(std::span<const Use> results) {
    for (const Use& result : results) {
      lineage_.inherits.push_back(Inherits(result));
      Reach(result, {});
    }
    // Newest first, so that all paths to a value are known before it is left.
    while (!pending_.empty()) {
      const auto entry = pending_.extract(pending_.begin());
      const ValueFacts& facts = values_[entry.key()];
      const Addends own = AddendsOf(facts);
      const Counts counts{entry.mapped().least + own.least, entry.mapped().most + own.most};
      lineage_.addends.each = Join(lineage_.addends.each, Outward(own.each, dtype_));
      if (facts.operands.empty()) End(counts);
      for (const Use& parent : ParentsOf(facts)) Reach(parent, counts);
    }
    if (ends_) lineage_.addends = {lineage_.addends.each, ends_->least, ends_->most};
    return std::move(lineage_);
  }

 private:
  // The additions on the paths from the results.
  struct Counts {
    double least = 0;
    double most = 0;

    Counts With(const Counts& other) const {
      return {std::min(least, other.least), std::max(most, other.most)};
    }
  };

  bool Inherits(const Use& use) const { return use.id >= first_ && inherits_[use.id - first_]; }

  // The operands that it passes on, with or without addends.
  std::span<const Use> ParentsOf(const ValueFacts& facts) const {
    const std::span<const Use> in = facts.operands;
    const bool wider =
        IsFloat(dtype_) && IsFloat(facts.dtype) && ElementSize(facts.dtype) > ElementSize(dtype_);
    if (facts.dtype != dtype_ && !wider) return {};
    if (!facts.op) return in;
    if (MayWrap(*facts.op, facts.dtype, in)) return {};
    switch (*facts.op) {
      case Op::kSelect:
        return in.last(2);
      case Op::kCast:
        return in;
      case Op::kAdd:
        if (Inherits(in[0]) == Inherits(in[1])) return {};
        return in.subspan(Inherits(in[0]) ? 0 : 1, 1);
      case Op::kSub:
        return in.first(1);
      case Op::kFma:
        return in.last(1);
      default:
        return {};
    }
  }

  Addends AddendsOf(const ValueFacts& facts) const {
    const std::vector<Use>& in = facts.operands;
    if (facts.op == Op::kAdd) return {in[Inherits(in[0]) ? 1 : 0].bounds, 1, 1};
    if (facts.op == Op::kSub) return {scalar::Negate(in[1].bounds), 1, 1};
    if (facts.op != Op::kFma) return facts.addends;
    const auto multiply = in[0].id == in[1].id ? ApplyToSame : Apply;
    return {multiply(Op::kMul, facts.dtype, facts.dtype, {{in[0].bounds, in[1].bounds}}), 1, 1};
  }

  void Reach(const Use& use, const Counts& counts) {
    if (Inherits(use)) {
      Counts& all = pending_.try_emplace(use.id, counts).first->second;
      all = all.With(counts);
    } else if (!use.bounds.IsEmpty()) {
      lineage_.starts.push_back({use.id, Outward(use.bounds, dtype_)});
      End(counts);
    }
  }

  void End(const Counts& counts) { ends_ = ends_.value_or(counts).With(counts); }

  const Values& values_;
  DType dtype_;
  ValueId first_;
  std::vector<bool> inherits_;  // For the values from `first_` on.
  std::map<ValueId, Counts, std::greater<>> pending_;
  std::optional<Counts> ends_;
  Lineage lineage_;
};

}  // namespace

Lineage Trace(const Values& values, std::span<const ValueId> heads, std::span<const Use> results,
              DType dtype, Work& work) {
  return Tracer(values, heads, dtype, work).Run(results);
}

Interval Accumulate(const Interval& start, const Addends& addends, DType dtype) {
  if (start.IsEmpty() || addends.each.IsEmpty()) return start;
  Interval all;
  for (const double count : {addends.least, addends.most}) {
    Sum sum;
    sum.Add(start);
    sum.Add(addends.each, count);
    all = Join(all, sum.Total(dtype));
  }
  return all;
}

}  // namespace einloom::ranges::kernel
