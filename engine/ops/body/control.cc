#include "engine/ops/body/control.h"

#include <algorithm>
#include <array>
#include <map>

#include "engine/ops/body/arithmetic.h"
#include "engine/ops/body/lists.h"
#include "engine/ops/body/run_loop.h"
#include "engine/value/control_flow.h"

namespace einloom::ops::body {
namespace {

using value::Scalar;
using Round = std::function<Exits(const Num&)>;

constexpr int64_t kMostUnrolledRounds = 1024;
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
          return body::Same(first, second);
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
  NoteUse(stage, initial, false);
  stage.Append([variable, initial](Machine& machine) {
    machine.scalars[variable.slot].emplace(Cast(machine.Get(initial), variable.type.dtype));
  });
  return variable;
}

// Makes all the assignments at once, so that a value may be another of the variables.
void AssignAtEnd(Stage& stage, Block& block, std::vector<std::pair<Num, Num>> assignments) {
  if (assignments.empty()) return;
  for (const auto& [variable, number] : assignments) {
    NoteUse(stage, variable, true);
    NoteUse(stage, number, false);
  }
  block.push_back({stage.place(), [assignments = std::move(assignments)](Machine& machine) {
                     std::vector<Scalar> values;
                     values.reserve(assignments.size());
                     for (const auto& [variable, number] : assignments)
                       values.push_back(Cast(machine.Get(number), variable.type.dtype));
                     for (size_t i = 0; i < values.size(); ++i)
                       machine.Set(assignments[i].first, values[i]);
                   }});
}

// Joins what the two sides of a branch leave in the cells.
class Merger {
 public:
  Merger(Stage& stage, int64_t born, bool by_sizes)
      : stage_(stage), born_(born), by_sizes_(by_sizes) {}

  // An item that is kept in an array stays there, if its type does.
  Object MergeInto(const Cell& cell, const std::array<Object, 2>& last) {
    const Num* home = std::get_if<Num>(&cell.value);
    const std::array sides = {std::get_if<Num>(&last[0]), std::get_if<Num>(&last[1])};
    if (sides[0] != nullptr && sides[1] != nullptr) CheckTypes(*sides[0], *sides[1]);
    if (home == nullptr || !home->kept() || sides[0] == nullptr || sides[1] == nullptr ||
        Same(last[0], last[1]) || Join(stage_, *sides[0], *sides[1]) != home->type)
      return Merge(last[0], last[1]);
    for (size_t side = 0; side < 2; ++side) {
      if (!Same(last[side], cell.value)) assignments[side].emplace_back(*home, *sides[side]);
    }
    return *home;
  }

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
      CheckTypes(x, y);
      Num variable = Declare(stage_, Join(stage_, x, y), Int(0));
      variable.of_sizes = by_sizes_ && x.foreseen() && y.foreseen();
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
  // With fixed sizes only one side would count, and the bits must be the same as then.
  void CheckTypes(const Num& x, const Num& y) const {
    if (by_sizes_ && x.type != y.type) stage_.FailUnknown("a size that chooses a type");
  }

  bool IsPrivate(const List& list) const {
    return list.born >= born_ || (returned && list.returned);
  }

  Stage& stage_;
  int64_t born_;
  bool by_sizes_;  // The condition follows from open sizes alone.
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

// Whether each array that the rounds write is always reached by one index that differs in each. One
// that a round makes is its own.
bool RoundsAreIndependent(const Stage& stage, const Stage::Mark& start, int loop) {
  const std::span<const Access> accesses = stage.AccessesSince(start);
  const auto key = [&](const Access& access) {
    const auto found = std::ranges::find(access.path, loop, &Subscript::distinct_in);
    return found == access.path.end() ? std::nullopt : std::optional(*found);
  };
  std::map<int, std::optional<Subscript>> written;
  for (const Access& access : accesses) {
    if (access.writes && access.root < start.arrays) written.emplace(access.root, key(access));
  }
  return std::ranges::all_of(accesses, [&](const Access& access) {
    const auto found = written.find(access.root);
    return found == written.end() || (found->second && found->second == key(access));
  });
}

// The cells that a loop changes. Only a number can be carried from one round to the next.
class Carried {
 public:
  explicit Carried(Stage& stage) : stage_(stage) {}

  // Returns whether the loop has to be tried again.
  bool Widen(Cell* cell, const Object& last) {
    if (Same(last, cell->value) || std::holds_alternative<Unusable>(cell->value)) return false;
    const Num* number = std::get_if<Num>(&last);
    const auto [entry, is_new] = types_.try_emplace(cell);
    std::optional<NumType>& type = entry->second;
    if (is_new) {
      cells_.push_back(cell);
      const Num* first =
          std::holds_alternative<Absent>(cell->value) ? number : std::get_if<Num>(&cell->value);
      if (number != nullptr && first != nullptr) type = Join(stage_, *first, *number);
      return true;
    }
    const std::optional<NumType> before = std::exchange(type, std::nullopt);
    if (number == nullptr || !before) return true;
    type = Join(stage_, {*before, 0}, *number);
    return type != before;
  }

  // Gives each a variable, or a place in the array of its list.
  void Prepare() {
    std::map<const List*, bool> moved;
    for (Cell* cell : cells_) {
      if (cell->list != nullptr && cell->list->assigned_anywhere) {
        const auto [entry, is_new] = moved.try_emplace(cell->list);
        if (is_new) entry->second = Move(*cell->list);
        if (entry->second) continue;
      }
      const Num* initial = std::get_if<Num>(&cell->value);
      const std::optional<NumType> type = types_.at(cell);
      stage_.Write(cell,
                   type ? Object(Declare(stage_, *type, initial ? *initial : Int(0))) : kVaries);
    }
  }

 private:
  // Only if all items get one type, and none that stays as it is would cease to be known.
  bool Move(List& list) {
    std::optional<NumType> common;
    for (Cell* item : list.items) {
      const Num* number = std::get_if<Num>(&item->value);
      const auto found = types_.find(item);
      if (number == nullptr || (found == types_.end() && !number->kept())) return false;
      const std::optional<NumType> type = found == types_.end() ? number->type : found->second;
      if (!type || (common && common != type)) return false;
      common = type;
    }
    if (common) MoveToArray(stage_, list, *common);
    return common.has_value();
  }

  Stage& stage_;
  std::vector<Cell*> cells_;
  std::map<Cell*, std::optional<NumType>> types_;
};

// `loop` has its counts already. `start` is where its body began.
void AppendLoop(Stage& stage, Region region, const Stage::Mark& start, SettledLoop loop,
                bool reorders_sums) {
  std::vector<std::pair<Num, Num>> assignments;
  for (const auto& [cell, last] : region.changes) {
    if (std::holds_alternative<Unusable>(cell->value)) {
      if (!std::get<Unusable>(cell->value).by_control_flow) stage.Write(cell, kSometimesSet);
    } else if (!Same(last, cell->value)) {
      const Num& variable = std::get<Num>(cell->value);
      assignments.emplace_back(variable, std::get<Num>(last));
      if (reorders_sums && !loop.flow && cell->is_sum && variable.type.dtype != DType::kBool)
        loop.sums.push_back(variable);
    }
  }
  loop.independent =
      assignments.size() == loop.sums.size() && RoundsAreIndependent(stage, start, loop.round);
  AssignAtEnd(stage, region.block, std::move(assignments));
  const bool counted = loop.count && loop.count->known();
  const double work =
      region.work * (counted ? static_cast<double>(loop.count->integer()) : kAssumedRounds);
  loop.may_be_long = work >= kLeastParallelWork;
  loop.block = stage.Accept(std::move(region));
  stage.Append([loop = std::move(loop)](Machine& machine) { RunLoop(machine, loop); }, work);
}

// Python's own numbers give way to any type, so they don't count.
bool Widens(const Object& first, const Object& last) {
  const Num* before = std::get_if<Num>(&first);
  const Num* after = std::get_if<Num>(&last);
  return before != nullptr && after != nullptr && !before->type.weak && !after->type.weak &&
         before->type != after->type;
}

// Tries the body until the variables that it changes, and their types, stay the same.
Exits Loop(Stage& stage, Cell* flow, const std::optional<Num>& count, const Round& body,
           bool reorders_sums) {
  Num round = stage.NewSlot(kPythonInt);
  round.non_negative = true;
  round.distinct_in = round.slot;
  const Stage::Mark mark = stage.Here();
  Carried carried(stage);
  while (true) {
    carried.Prepare();
    const Stage::Mark start = stage.Here();
    Exits exits = 0;
    Region region = stage.Speculate(
        [&] {
          stage.Write(flow, FlowNumber(Flow::kOnward));
          exits = RunRound(stage, flow, body, round);
        },
        round.slot);
    bool again = false;
    for (const auto& [cell, last] : region.changes) {
      // With fixed sizes a loop of one round or none is unrolled, and so widens nothing.
      if (count && count->of_sizes && Widens(cell->value, last))
        stage.FailUnknown("the count of a loop that changes a variable's type");
      again |= carried.Widen(cell, last);
    }
    if (again) {
      stage.GoBack(mark);
      continue;
    }
    const Num stop = std::get<Num>(flow->value);
    AppendLoop(stage, std::move(region), start,
               {.round = round.slot,
                .count = count,
                .flow = stop.known() ? std::nullopt : std::optional(stop)},
               reorders_sums);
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
  Merger merger(stage, sides[0].born, condition.of_sizes);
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
    stage.Write(cell, merger.MergeInto(*cell, last));
  }
  for (size_t side = 0; side < 2; ++side)
    AssignAtEnd(stage, sides[side].block, std::move(merger.assignments[side]));
  const double work = std::max(sides[0].work, sides[1].work);
  Block yes_block = stage.Accept(std::move(sides[0]));
  stage.Append(
      [condition, first = std::move(yes_block),
       second = stage.Accept(std::move(sides[1]))](Machine& machine) {
        value::If(machine.Get(condition), [&] { machine.Run(first); }).Else([&] {
          machine.Run(second);
        });
      },
      work);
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
             const Round& body, bool reorders_sums) {
  const auto loop = [&] { return Loop(stage, flow, count, body, reorders_sums); };
  if (count && !count->known()) return loop();
  std::optional<Exits> exits;
  if (count && (unroll || count->integer() <= 1))
    return Unroll(stage, flow, count, count->integer(), body).value_or(0);
  if (count && count->integer() > kMostUnrolledRounds) return loop();

  const Stage::Mark mark = stage.Here();
  const auto unrolled = [&] { exits = Unroll(stage, flow, count, kMostUnrolledRounds, body); };
  stage.TryWithoutInstructions(unrolled);
  if (exits) return *exits;
  stage.GoBack(mark);
  try {
    return loop();
  } catch (const NeedsKnowing&) {
    stage.GoBack(mark);
    unrolled();
    if (exits) return *exits;
    throw;
  }
}

}  // namespace einloom::ops::body
