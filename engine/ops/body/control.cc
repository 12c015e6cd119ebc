#include "engine/ops/body/control.h"

#include <algorithm>
#include <array>
#include <map>

#include "engine/ops/body/arithmetic.h"
#include "engine/value/control_flow.h"

namespace einloom::ops::body {
namespace {

using value::Scalar;
using Round = std::function<Exits(const Num&)>;

constexpr int64_t kMostUnrolledRounds = 1024;
constexpr double kAssumedRounds = 16;       // Of a loop whose count isn't known.
constexpr double kLeastParallelWork = 1e5;  // Waking a thread costs about as much.

constexpr Unusable kSometimesSet = {
    "gets a value only in a loop or a branch that might not run; give it one beforehand", true};
constexpr Unusable kVaries = {
    "depends on a loop or a branch, as only numbers can; choose with a number, or move what uses "
    "it into the branch",
    true};

bool Same(const Object& a, const Object& b) {
  if (a.index() != b.index()) return false;
  return std::visit(
      [&]<typename T>(const T& first) {
        const T& second = std::get<T>(b);
        if constexpr (std::is_same_v<T, Num>) {
          return first.type == second.type && first.slot == second.slot &&
                 first.number.real.bits == second.number.real.bits &&
                 first.number.imag.bits == second.number.imag.bits;
        } else if constexpr (std::equality_comparable<T>) {
          return first == second;
        } else {
          return true;
        }
      },
      a);
}

// A slot that is declared before a loop or a branch, and assigned to within it.
Num Declare(Stage& stage, NumType type, const Num& initial) {
  Num variable = stage.NewSlot(type);
  stage.Append([variable, initial](Machine& machine) {
    machine.scalars[variable.slot].emplace(Cast(machine.Get(initial), variable.type.dtype));
  });
  return variable;
}

// Makes all the assignments at once, so that a value may be another of the variables.
void AssignAtEnd(const Stage& stage, Block& block, std::vector<std::pair<Num, Num>> assignments) {
  if (assignments.empty()) return;
  block.push_back({stage.place(), [assignments = std::move(assignments)](Machine& machine) {
                     std::vector<Scalar> values;
                     values.reserve(assignments.size());
                     for (const auto& [variable, number] : assignments)
                       values.push_back(Cast(machine.Get(number), variable.type.dtype));
                     for (size_t i = 0; i < values.size(); ++i)
                       machine.scalars[assignments[i].first.slot] = values[i];
                   }});
}

// Joins what the two sides of a branch leave in the cells.
class Merger {
 public:
  Merger(Stage& stage, int64_t born) : stage_(stage), born_(born) {}

  Object Merge(const Object& a, const Object& b, int depth = 0) {
    if (Same(a, b)) return a;
    if (std::holds_alternative<Unusable>(a) || std::holds_alternative<Unusable>(b))
      return kSometimesSet;
    const bool no_a = std::holds_alternative<Absent>(a);
    const bool no_b = std::holds_alternative<Absent>(b);
    const Object& first = no_a ? b : a;
    const Object& second = no_b ? a : b;
    if (first.index() != second.index()) return kVaries;
    if (std::holds_alternative<Num>(first)) {
      const Num& x = std::get<Num>(first);
      const Num& y = std::get<Num>(second);
      Num variable = Declare(stage_, Join(x, y), Int(0));
      variable.non_negative = x.non_negative && y.non_negative;
      if (!no_a) assignments[0].emplace_back(variable, x);
      if (!no_b) assignments[1].emplace_back(variable, y);
      return variable;
    }
    if (!std::holds_alternative<List*>(first)) return kVaries;
    // Nothing else refers to a list that a side has made, so a new one can stand for both.
    constexpr int kMostDepth = 8;
    const List& x = *std::get<List*>(first);
    const List& y = *std::get<List*>(second);
    if (!IsPrivate(x) || !IsPrivate(y) || x.items.size() != y.items.size() || depth > kMostDepth)
      return kVaries;
    const auto [entry, is_new] = lists_.try_emplace({&x, &y});
    if (!is_new) return entry->second == nullptr ? Object(kVaries) : entry->second;
    std::vector<Object> items;
    items.reserve(x.items.size());
    for (size_t i = 0; i < x.items.size(); ++i) {
      items.push_back(Merge(no_a ? Object(Absent()) : x.items[i]->value,
                            no_b ? Object(Absent()) : y.items[i]->value, depth + 1));
    }
    entry->second = stage_.NewList(std::move(items));
    entry->second->returned = returned;
    return entry->second;
  }

  std::array<std::vector<std::pair<Num, Num>>, 2> assignments;
  bool returned = false;  // The cell is a result, which nothing reads before its function ends.

 private:
  bool IsPrivate(const List& list) const {
    return list.born >= born_ || (returned && list.returned);
  }

  Stage& stage_;
  int64_t born_;
  std::map<std::pair<const List*, const List*>, List*> lists_;
};

Exits AfterLoop(Exits body, bool may_run_out) {
  return (body & kReturns) | (may_run_out || (body & kBreaks) != 0 ? kFallsThrough : 0);
}

// Leaves only a `return` in force.
void LeaveLoop(Stage& stage, Cell* flow, Exits body) {
  Num after = FlowNumber(Flow::kOnward);
  if ((body & kReturns) != 0) {
    const Num now = std::get<Num>(flow->value);
    after = Choose(stage, Compare(stage, "==", now, FlowNumber(Flow::kReturn)), now, after);
  }
  stage.Write(flow, after);
}

Exits RunRound(Stage& stage, Cell* flow, const Round& body, const Num& round) {
  stage.Spend();
  std::vector<Cell*>& unset = stage.unset_after_jump;
  const size_t older = unset.size();
  const Exits exits = body(round);
  for (; unset.size() > older; unset.pop_back()) stage.Write(unset.back(), kSometimesSet);
  if ((exits & (kBreaks | kReturns)) == 0) stage.Write(flow, FlowNumber(Flow::kOnward));
  return exits;
}

// Gives nothing if the loop hasn't ended within `most` rounds.
std::optional<Exits> Unroll(Stage& stage, Cell* flow, const std::optional<Num>& count, int64_t most,
                            const Round& body) {
  Exits all = 0;
  bool goes_on = true;
  for (int64_t round = 0; goes_on && (!count || round < count->integer()); ++round) {
    if (round == most) return std::nullopt;
    Unless(stage, flow, Flow::kBreak, [&] {
      const Exits exits = RunRound(stage, flow, body, Int(round));
      all |= exits;
      goes_on = (exits & (kFallsThrough | kContinues)) != 0;
      return kFallsThrough;
    });
  }
  LeaveLoop(stage, flow, all);
  return AfterLoop(all, goes_on);
}

// Whether each result that the rounds write is always reached by one index that differs in each.
bool RoundsAreIndependent(std::span<const Access> accesses, int loop) {
  const auto key = [&](const Access& access) {
    const auto found = std::ranges::find(access.path, loop, &Subscript::distinct_in);
    return found == access.path.end() ? std::nullopt : std::optional(*found);
  };
  std::map<int, std::optional<Subscript>> written;
  for (const Access& access : accesses) {
    if (access.writes) written.emplace(access.root, key(access));
  }
  return std::ranges::all_of(accesses, [&](const Access& access) {
    const auto found = written.find(access.root);
    return found == written.end() || (found->second && found->second == key(access));
  });
}

// A cell that a loop changes. Only a number can be carried from one round to the next.
struct Carried {
  Cell* cell = nullptr;
  Object initial;
  std::optional<Num> widest;
};

// Returns whether the loop has to be tried again.
bool Widen(std::vector<Carried>& carried, Cell* cell, const Object& last) {
  if (Same(last, cell->value) || std::holds_alternative<Unusable>(cell->value)) return false;
  const Num* number = std::get_if<Num>(&last);
  const auto found = std::ranges::find(carried, cell, &Carried::cell);
  if (found == carried.end()) {
    Carried& entry = carried.emplace_back(Carried{cell, cell->value});
    const Num* first =
        std::holds_alternative<Absent>(cell->value) ? number : std::get_if<Num>(&cell->value);
    if (number != nullptr && first != nullptr) entry.widest = Num{Join(*first, *number), 0};
    return true;
  }
  const std::optional<Num> before = std::exchange(found->widest, std::nullopt);
  if (number == nullptr || !before) return true;
  found->widest = Num{Join(*before, *number), 0};
  return found->widest->type != before->type;
}

void AppendLoop(Stage& stage, Region region, const std::optional<Num>& count, const Num& round,
                const std::optional<Num>& flow, bool independent) {
  const double work = region.work * (count && count->known() ? static_cast<double>(count->integer())
                                                             : kAssumedRounds);
  const bool parallel = independent && work >= kLeastParallelWork;
  const auto run = [block = std::move(region.block), count, slot = round.slot, flow,
                    parallel](Machine& machine) {
    const auto body = [&](const Scalar& index) {
      machine.scalars[slot].emplace(index);
      machine.Run(block);
    };
    if (count && !flow) {
      if (!parallel || machine.in_parallel) return For(machine.Get(*count), body);
      machine.in_parallel = true;
      ParallelFor(machine.Get(*count), body);
      machine.in_parallel = false;
      return;
    }
    Scalar index = int64_t{0};
    const auto goes_on = [&] {
      const Scalar onward = flow ? machine.Get(*flow) < static_cast<int>(Flow::kBreak) : true;
      return count ? onward && index < machine.Get(*count) : onward;
    };
    value::While(goes_on, [&] {
      body(index);
      index += 1;
    });
  };
  stage.Append(run, work);
}

// Tries the body until the variables that it changes, and their types, stay the same.
Exits Loop(Stage& stage, Cell* flow, const std::optional<Num>& count, const Round& body) {
  Num round = stage.NewSlot(kPythonInt);
  round.non_negative = true;
  round.distinct_in = round.slot;
  const Stage::Mark mark = stage.Here();
  std::vector<Carried> carried;
  while (true) {
    for (const Carried& entry : carried) {
      const Num* initial = std::get_if<Num>(&entry.initial);
      stage.Write(entry.cell, entry.widest ? Object(Declare(stage, entry.widest->type,
                                                            initial ? *initial : Int(0)))
                                           : kVaries);
    }
    Exits exits = 0;
    Region region = stage.Speculate([&] {
      stage.Write(flow, FlowNumber(Flow::kOnward));
      exits = RunRound(stage, flow, body, round);
    });
    bool again = false;
    for (const auto& [cell, last] : region.changes) again |= Widen(carried, cell, last);
    if (again) {
      stage.GoBack(mark);
      continue;
    }

    std::vector<std::pair<Num, Num>> assignments;
    for (const auto& [cell, last] : region.changes) {
      if (std::holds_alternative<Unusable>(cell->value)) {
        if (!std::get<Unusable>(cell->value).by_control_flow) stage.Write(cell, kSometimesSet);
      } else if (!Same(last, cell->value)) {
        assignments.emplace_back(std::get<Num>(cell->value), std::get<Num>(last));
      }
    }
    const bool independent =
        assignments.empty() && RoundsAreIndependent(stage.AccessesSince(mark), round.slot);
    AssignAtEnd(stage, region.block, std::move(assignments));
    const Num stop = std::get<Num>(flow->value);
    AppendLoop(stage, std::move(region), count, round,
               stop.known() ? std::nullopt : std::optional(stop), independent);
    LeaveLoop(stage, flow, exits);
    return AfterLoop(exits, count.has_value());
  }
}

}  // namespace

Exits Branch(Stage& stage, const Num& condition, const Statements& yes, const Statements& no) {
  if (condition.known()) return condition.integer() != 0 ? yes() : no();
  std::array<Exits, 2> exits{};
  std::array sides = {stage.Speculate([&] { exits[0] = yes(); }),
                      stage.Speculate([&] { exits[1] = no(); })};
  std::vector<Cell*> cells;
  std::map<Cell*, std::array<Object, 2>> values;
  for (size_t side = 0; side < 2; ++side) {
    for (const auto& [cell, last] : sides[side].changes) {
      const auto [entry, is_new] = values.try_emplace(cell, std::array{cell->value, cell->value});
      if (is_new) cells.push_back(cell);
      entry->second[side] = last;
    }
  }
  Merger merger(stage, sides[0].born);
  for (Cell* cell : cells) {
    std::array<Object, 2>& last = values[cell];
    for (size_t side = 0; side < 2; ++side) {
      // What follows doesn't run after a side that jumps, so that side needn't give a value.
      if ((exits[side] & kFallsThrough) == 0 && std::holds_alternative<Unusable>(last[side]) &&
          !std::holds_alternative<Unusable>(last[1 - side]) &&
          (exits[1 - side] & kFallsThrough) != 0) {
        last[side] = Absent();
        if ((exits[side] & ~kReturns) != 0) stage.unset_after_jump.push_back(cell);
      }
    }
    merger.returned = cell->is_result;
    stage.Write(cell, merger.Merge(last[0], last[1]));
  }
  for (size_t side = 0; side < 2; ++side)
    AssignAtEnd(stage, sides[side].block, std::move(merger.assignments[side]));
  stage.Append(
      [condition, first = std::move(sides[0].block),
       second = std::move(sides[1].block)](Machine& machine) {
        value::If(machine.Get(condition), [&] { machine.Run(first); }).Else([&] {
          machine.Run(second);
        });
      },
      std::max(sides[0].work, sides[1].work));
  return exits[0] | exits[1];
}

Object Either(Stage& stage, const Num& condition, const std::function<Object()>& yes,
              const std::function<Object()>& no) {
  if (condition.known()) return condition.integer() != 0 ? yes() : no();
  Cell* result = stage.NewCell(Absent());
  const auto giving = [&](const std::function<Object()>& side) {
    return [&] { return stage.Write(result, side()), kFallsThrough; };
  };
  Branch(stage, condition, giving(yes), giving(no));
  return stage.Read(result, "the value of this expression");
}

Exits Unless(Stage& stage, Cell* flow, Flow from, const Statements& rest) {
  const Num onward = Compare(stage, "<", std::get<Num>(flow->value), FlowNumber(from));
  Exits exits = 0;
  const auto run = [&] {
    stage.Write(flow, FlowNumber(Flow::kOnward));
    return exits = rest();
  };
  Branch(stage, onward, run, [] { return kContinues; });
  return exits;
}

Exits Repeat(Stage& stage, Cell* flow, const std::optional<Num>& count, bool unroll,
             const Round& body) {
  if (count && !count->known()) return Loop(stage, flow, count, body);
  std::optional<Exits> exits;
  if (count && (unroll || count->integer() <= 1))
    return Unroll(stage, flow, count, count->integer(), body).value_or(0);
  if (count && count->integer() > kMostUnrolledRounds) return Loop(stage, flow, count, body);

  const Stage::Mark mark = stage.Here();
  const auto unrolled = [&] { exits = Unroll(stage, flow, count, kMostUnrolledRounds, body); };
  stage.TryWithoutInstructions(unrolled);
  if (exits) return *exits;
  stage.GoBack(mark);
  try {
    return Loop(stage, flow, count, body);
  } catch (const NeedsKnowing&) {
    stage.GoBack(mark);
    unrolled();
    if (exits) return *exits;
    throw;
  }
}

}  // namespace einloom::ops::body
