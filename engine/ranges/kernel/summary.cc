#include "engine/ranges/kernel/summary.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "engine/ranges/kernel/lineage.h"
#include "engine/ranges/kernel/maxima.h"
#include "engine/ranges/scalar/operations.h"

namespace einloom::ranges::kernel {
namespace {

// The passes, from 0, after which a guess grows faster.
constexpr int kLastJoin = 1;
constexpr int kLastStretch = 4;
constexpr size_t kMostParts = 32;

// A variable, or cells of an array, with a guess at all that earlier rounds have put there.
struct Part {
  Region region;
  Interval bounds;
};

// A slot that the loop changes. Its values are guessed in two ways, which are proved together: by
// the bounds of its parts, and as one of `starts` plus so many addends for each round.
struct Carried {
  std::vector<Part> parts;
  Interval starts;
  Addends addends;
  Use initial;  // Of a variable.

  // From the latest pass.
  std::vector<ValueId> heads;
  std::vector<Write> writes;
  std::vector<Use> results;  // The values of the writes, or the variable's at the end.
  Lineage lineage;
};

// With the ends that have passed those of `old` moved out by `factor`, within the type.
Interval Stretch(const Interval& old, const Interval& next, double factor, DType dtype) {
  Interval wide = Join(old, next);
  if (!old.HasNumbers()) return wide;
  const Format& format = FormatOf(dtype);
  if (wide.hi > old.hi)
    wide.hi = wide.hi > 0 ? std::max(wide.hi, std::min(wide.hi * factor, format.most)) : 0;
  if (wide.lo < old.lo)
    wide.lo = wide.lo < 0 ? std::min(wide.lo, std::max(wide.lo * factor, format.least)) : 0;
  return wide;
}

class Summariser {
 public:
  Summariser(const Loop& loop, State& state)
      : loop_(loop), state_(state), entry_(state.slots), first_write_(state.memory.next()) {
    for (const int slot : loop.variables) {
      const Use initial = state.values.UseOf(entry_[slot].now);
      carried_[slot] = {
          .parts = {{.bounds = initial.bounds}}, .starts = initial.bounds, .initial = initial};
    }
  }

  double Run() {
    const Values::Mark mark = state_.values.Here();
    for (;; ++pass_) {
      StartRound();
      const std::vector<Slot> start = state_.slots;
      const std::vector<int64_t> loads = state_.loads;
      const bool ends = loop_.run();
      const bool holds = !ends || Review(start, loads);
      state_.values.GoBack(mark);
      state_.slots = entry_;
      if (!ends) return 0;
      if (holds) break;
    }
    for (auto& [slot, carried] : carried_) {
      if (entry_[slot].is_array) LeaveArray(state_.slots[slot], carried);
    }
    return LeaveVariables();
  }

 private:
  void StartRound() {
    state_.work.Spend(std::ssize(entry_));
    for (auto& [index, carried] : carried_) {
      Slot& slot = state_.slots[index];
      const Addends so_far{carried.addends.each, 0, carried.addends.most * (loop_.most - 1)};
      const Interval sum = Accumulate(carried.starts, so_far, slot.dtype);
      carried.heads.clear();
      for (const Part& part : carried.parts) {
        const ValueId head = state_.values.Add({slot.dtype, Meet(part.bounds, sum)});
        carried.heads.push_back(head);
        if (slot.is_array) {
          state_.memory.Add(slot, {Earlier(part.region), false, state_.values.UseOf(head)});
        } else {
          slot.now = head;
        }
      }
    }
  }

  // Where a write has gone in the rounds before this one. That the rounds differ is what shows
  // that they leave each other's cells alone.
  Region Earlier(const Region& region) const {
    Region earlier = region;
    const auto summand = std::ranges::find(earlier.summands, loop_.round, &Summand::symbol);
    if (summand == earlier.summands.end()) return region;
    summand->lo = 0;
    summand->hi = static_cast<int64_t>(std::clamp(loop_.most - 1, 1.0, scalar::kExactIntegers));
    earlier.summands.push_back({kNoValue, -summand->stride, 1, summand->hi});
    return earlier.IsModest() ? earlier : Forget(region, loop_.round);
  }

  // Returns whether the round has kept every guess.
  bool Review(const std::vector<Slot>& start, const std::vector<int64_t>& loads) {
    for (int slot = 0; slot < std::ssize(start); ++slot) {
      if (start[slot].is_array && state_.slots[slot].now != start[slot].now)
        carried_.try_emplace(slot);
    }
    bool holds = true;
    for (auto& [index, carried] : carried_) {
      const Slot& slot = state_.slots[index];
      carried.results.clear();
      if (slot.is_array) {
        carried.writes = state_.memory.Since(start[index].now, slot.now);
        for (const Write& write : carried.writes) carried.results.push_back(write.value);
      } else {
        carried.results.push_back(state_.values.UseOf(slot.now));
      }
      carried.lineage =
          Trace(state_.values, carried.heads, carried.results, slot.dtype, state_.work);
      // No round depends on an array that none reads.
      if (slot.is_array && state_.loads[index] == loads[index]) continue;
      holds &= ReviewSum(carried, slot.dtype);
      for (size_t i = 0; i < carried.results.size(); ++i) {
        const Interval& result = carried.results[i].bounds;
        Part& part = slot.is_array ? PartFor(carried, carried.writes[i], slot) : carried.parts[0];
        if (Contains(part.bounds, result)) continue;
        holds = false;
        // A sum is held in by the other guess.
        part.bounds = carried.lineage.inherits[i] && carried.addends.most > 0
                          ? Stretch(part.bounds, result, kInfinity, slot.dtype)
                          : Grow(part.bounds, result, slot.dtype);
      }
    }
    return holds;
  }

  bool ReviewSum(Carried& carried, DType dtype) const {
    const Interval starts = Join(carried.initial.bounds, JoinOf(carried.lineage.starts));
    const Addends& seen = carried.lineage.addends;
    Addends& guess = carried.addends;
    if (Contains(carried.starts, starts) && Contains(guess.each, seen.each) &&
        seen.most <= guess.most) {
      return true;
    }
    // The first pass has no earlier writes to an array, so it takes its sums for starts.
    const bool afresh = pass_ <= kLastJoin;
    carried.starts = afresh ? starts : Grow(carried.starts, starts, dtype);
    guess.each = afresh ? seen.each : Grow(guess.each, seen.each, dtype);
    guess.most = std::max(guess.most, seen.most);
    return false;
  }

  Interval Grow(const Interval& old, const Interval& next, DType dtype) const {
    if (pass_ <= kLastJoin) return Join(old, next);
    return pass_ <= kLastStretch ? Stretch(old, next, 4, dtype) : Widen(old, next, dtype);
  }

  Part& PartFor(Carried& carried, const Write& write, const Slot& array) const {
    std::vector<Part>& parts = carried.parts;
    const auto find = [&](const Region& region) {
      return std::ranges::find(parts, region, &Part::region);
    };
    Region region = Forget(write.region, loop_.round + 1);
    if (find(region) == parts.end() && (pass_ > kLastStretch || parts.size() >= kMostParts))
      region = FirstCells(array.count);
    const auto found = find(region);
    return found != parts.end() ? *found : parts.emplace_back(Part{region});
  }

  // The value of a result after all rounds. It keeps its lineage, for the loops around this one.
  ValueFacts SumOf(const Carried& carried, const Interval& bounds, DType dtype) const {
    const Lineage& lineage = carried.lineage;
    ValueFacts sum{.dtype = dtype, .operands = lineage.starts};
    if (carried.initial.id != kNoValue) sum.operands.push_back(carried.initial);
    sum.addends = {lineage.addends.each,
                   lineage.starts.empty() ? lineage.addends.least * loop_.least : 0,
                   lineage.addends.most * loop_.most};
    sum.bounds = Meet(bounds, Accumulate(JoinOf(sum.operands), sum.addends, dtype));
    return sum;
  }

  void LeaveArray(Slot& array, Carried& carried) {
    Values& values = state_.values;
    for (size_t i = 0; i < carried.writes.size(); ++i) {
      Write& write = carried.writes[i];
      write.certain = write.certain && loop_.least > 0 &&
                      !Mentions(write.region, loop_.round + (loop_.HasFixedCount() ? 1 : 0));
      write.region = Forget(write.region, loop_.round);
      // A value of the loop stands for any round's, so it gets a new identity outside.
      write.value = values.UseOf(carried.lineage.inherits[i]
                                     ? values.Add(SumOf(carried, write.value.bounds, array.dtype))
                                     : values.OneOf(array.dtype, {write.value}));
    }
    state_.memory.AddInAnyOrder(array, carried.writes);
  }

  double LeaveVariables() {
    std::vector<Course> courses;
    for (const int slot : loop_.variables) {
      const Carried& carried = carried_[slot];
      courses.push_back({carried.initial, carried.heads[0], carried.results[0]});
    }
    double most_rounds = kInfinity;
    for (size_t i = 0; i < courses.size(); ++i) {
      const auto& [initial, head, last] = courses[i];
      const Carried& carried = carried_[loop_.variables[i]];
      Slot& slot = state_.slots[loop_.variables[i]];
      ValueFacts exit = SumOf(
          carried, loop_.least > 0 ? last.bounds : Join(last.bounds, initial.bounds), slot.dtype);
      const Addends& step = carried.lineage.addends;
      const bool only_adds = carried.lineage.starts.empty() && step.least > 0;
      if (scalar::IsFloat(slot.dtype)) {
        NoteMaximum(loop_, courses[i], courses, first_write_, state_.values, exit);
        if (only_adds && step.each.Least() >= 0) {
          exit.bounds =
              Meet(exit.bounds, {PeakOf(loop_, last.id, state_), kInfinity, true, true, true});
        }
      } else if (only_adds && (step.each.lo > 0 || step.each.hi < 0)) {
        const double rounds = step.each.lo > 0
                                  ? (last.bounds.hi - initial.bounds.lo) / step.each.lo
                                  : (last.bounds.lo - initial.bounds.hi) / step.each.hi;
        most_rounds = std::min(most_rounds, std::max(std::ceil(rounds), 1.0));
      }
      slot.now = state_.values.Add(std::move(exit));
    }
    return most_rounds;
  }

  const Loop& loop_;
  State& state_;
  const std::vector<Slot> entry_;
  const WriteId first_write_;
  std::map<int, Carried> carried_;  // By slot.
  int pass_ = 0;
};

}  // namespace

double Summarise(const Loop& loop, State& state) { return Summariser(loop, state).Run(); }

}  // namespace einloom::ranges::kernel
