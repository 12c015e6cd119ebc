// The values that a pass over a kernel meets. Each has bounds, and remembers how it was made, so
// that equal expressions are one value and a condition can narrow what it compares. A SIMD vector
// is one value, whose bounds hold for each lane. Operands are older than what is made of them.
#ifndef ENGINE_RANGES_KERNEL_VALUES_H_
#define ENGINE_RANGES_KERNEL_VALUES_H_

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/ranges/interval.h"
#include "engine/ranges/kernel/region.h"
#include "engine/ranges/kernel/work.h"

namespace einloom::ranges::kernel {

using WriteId = int32_t;

// A value, with its bounds at the place that uses it. It may have only the bounds.
struct Use {
  ValueId id = kNoValue;
  Interval bounds;
};

Interval JoinOf(std::span<const Use> uses);

// From `least` to `most` numbers, which are added one after another.
struct Addends {
  Interval each;
  double least = 0;
  double most = 0;
};

// Cells of an array as they are after one write to it, and before the next that may touch them.
struct Cells {
  WriteId since = 0;
  Region region;
};

struct ValueFacts {
  DType dtype = DType::kInt64;
  Interval bounds;
  // Without an operation, it is one of the operands plus the addends. If there are no operands
  // either, only its bounds are known.
  std::optional<Op> op;
  std::vector<Use> operands;
  Addends addends;
  std::optional<Region> linear;  // An int64 in terms of others, modulo 2^64.
  std::shared_ptr<const Cells> loaded_from;
  std::shared_ptr<const Cells> at_least;  // It is no less than any of these, which are finite.
  bool attained = false;                  // And it equals one of them.
};

class Values {
 public:
  using Key = std::vector<int64_t>;

  // What is learnt after a mark holds only until the pass goes back to it.
  struct Mark {
    size_t narrowings = 0;
    size_t orders = 0;
    size_t keys = 0;
  };

  explicit Values(Work& work) : work_(work) {}

  const ValueFacts& operator[](ValueId id) const { return facts_[id]; }
  ValueId next() const { return static_cast<ValueId>(facts_.size()); }
  Use UseOf(ValueId id) const { return {id, facts_[id].bounds}; }

  ValueId Add(ValueFacts facts);
  ValueId OneOf(DType dtype, std::vector<Use> uses);
  ValueId Constant(DType dtype, uint64_t bits);
  ValueId Apply(Op op, DType dtype, std::span<const ValueId> operands);
  // The value that has this key, which is `facts` if there is none yet.
  ValueId Share(Key key, ValueFacts facts);

  // These return false if it can't be so.
  bool Restrict(ValueId id, const Interval& bounds) { return Restrict(id, bounds, kDepth); }
  bool Assume(ValueId condition, bool truth) { return Restrict(condition, Point(truth ? 1 : 0)); }
  // The bounds of `id` where `given` has these. They are empty if it can't have them.
  Interval BoundsIf(ValueId id, ValueId given, const Interval& bounds);

  Mark Here() const { return {narrowings_.size(), orders_.size(), keys_.size()}; }
  void GoBack(const Mark& mark);

  // The cell at this offset, unless its symbols range too widely.
  std::optional<Region> CellAt(ValueId offset) const;
  // With the ranges that its symbols have here.
  std::optional<Region> Refresh(Region region) const;

  // What a value is, but for casts that change no number.
  ValueId Uncast(ValueId id) const;
  // The two values, uncast, of which it is the greater.
  std::optional<std::pair<ValueId, ValueId>> GreaterOf(ValueId id) const;
  // Whether `x` is loaded from the cells that `top` is at least.
  bool IsAmong(ValueId x, ValueId top) const;

 private:
  static constexpr int kDepth = 8;  // How far narrowing is followed through expressions.

  Interval Evaluate(Op op, DType dtype, std::span<const Use> operands) const;
  bool NeverExceeds(ValueId a, ValueId b) const;
  Region LinearOf(ValueId id) const;
  std::optional<Region> Linearise(Op op, ValueId a, ValueId b) const;
  Interval Reevaluate(ValueId id, ValueId oldest, int depth);

  bool Restrict(ValueId id, const Interval& bounds, int depth);
  bool RestrictOperands(const ValueFacts& facts, int depth);
  bool RestrictCompared(const ValueFacts& facts, int depth);

  Work& work_;
  std::deque<ValueFacts> facts_;
  std::map<std::pair<DType, uint64_t>, ValueId> constants_;
  std::map<Key, ValueId> shared_;
  std::vector<std::map<Key, ValueId>::iterator> keys_;
  std::vector<Use> narrowings_;                      // With the bounds from before.
  std::vector<std::pair<ValueId, ValueId>> orders_;  // The first is not greater than the second.
};

}  // namespace einloom::ranges::kernel

#endif  // ENGINE_RANGES_KERNEL_VALUES_H_
