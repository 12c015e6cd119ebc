#include "engine/ranges/kernel/maxima.h"

#include <algorithm>

namespace einloom::ranges::kernel {
namespace {

// The cell that a value is loaded from, if it is finite and the round alone says which that is.
const Cells* CellOf(const ValueFacts& facts, const Loop& loop) {
  const Cells* cells = facts.loaded_from.get();
  const bool plain = cells != nullptr && cells->region.IsOneCell() &&
                     !Mentions(cells->region, loop.round + 1) && facts.bounds.IsFinite();
  return plain ? cells : nullptr;
}

// Its cells in the rounds from `first` to `last`.
Region During(Region cell, const Loop& loop, int64_t first, int64_t last) {
  for (Summand& summand : cell.summands) {
    if (summand.symbol == loop.round) summand = {kNoValue, summand.stride, first, last};
  }
  return cell;
}

bool IsPlain(const Loop& loop) { return loop.HasFixedCount() && loop.most < 0x1p52; }

}  // namespace

void NoteMaximum(const Loop& loop, const Course& variable, std::span<const Course> all,
                 WriteId first_write, const Values& values, ValueFacts& exit) {
  if (!IsPlain(loop) || variable.initial.bounds.nan) return;
  // Python's max() takes its first item as it is, and has a flag for that.
  const ValueFacts& last = values[variable.last.id];
  const bool flagged = last.op == Op::kSelect && std::ranges::any_of(all, [&](const Course& flag) {
                         return flag.head == last.operands[0].id &&
                                flag.initial.bounds == Point(0) && flag.last.bounds == Point(1);
                       });
  const auto greater = values.GreaterOf(flagged ? last.operands[1].id : variable.last.id);
  if (!greater || (greater->first != variable.head && greater->second != variable.head)) return;
  const ValueId item = greater->first == variable.head ? greater->second : greater->first;
  const Cells* cell = CellOf(values[item], loop);
  if (cell == nullptr || cell->since >= first_write) return;
  if (flagged) {
    // Each side of the flag has loaded the item for itself, or both have the same value.
    const Cells* first = CellOf(values[values.Uncast(last.operands[2].id)], loop);
    if (first == nullptr || first->since != cell->since || !Covers(first->region, cell->region))
      return;
  }

  const auto final_round = static_cast<int64_t>(loop.most) - 1;
  Region region = During(cell->region, loop, 0, final_round);
  if (!region.IsModest()) return;
  exit.attained = flagged || variable.initial.bounds.Greatest() <= values[item].bounds.lo;
  const Cells* start = CellOf(values[values.Uncast(variable.initial.id)], loop);
  if (!flagged && start != nullptr && start->since == cell->since) {
    if (Covers(During(cell->region, loop, -1, -1), start->region))
      region = During(cell->region, loop, -1, final_round);
    exit.attained = exit.attained || Covers(region, start->region);
  }
  exit.at_least = std::make_shared<const Cells>(Cells{cell->since, std::move(region)});
}

double PeakOf(const Loop& loop, ValueId last, State& state) {
  Values& values = state.values;
  double peak = -kInfinity;
  if (!IsPlain(loop)) return peak;
  state.work.Spend(values.next() - loop.round);
  for (ValueId id = loop.round; id < values.next(); ++id) {
    const ValueFacts& gap = values[id];
    if (gap.op != Op::kSub) continue;
    const ValueId top = values.Uncast(gap.operands[1].id);
    const Cells* cell = CellOf(values[values.Uncast(gap.operands[0].id)], loop);
    if (cell == nullptr || top > loop.round || !values[top].attained) continue;
    const Cells& all = *values[top].at_least;
    const Region visited = During(cell->region, loop, 0, static_cast<int64_t>(loop.most) - 1);
    if (cell->since != all.since || !visited.IsModest() || !Covers(visited, all.region)) continue;
    const Interval then = values.BoundsIf(last, id, Point(0));
    if (then.HasNumbers()) peak = std::max(peak, then.Least());
  }
  return peak;
}

}  // namespace einloom::ranges::kernel
