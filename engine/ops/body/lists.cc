#include "engine/ops/body/lists.h"

#include <algorithm>
#include <optional>

#include "engine/ops/body/arithmetic.h"
#include "engine/value/control_flow.h"

namespace einloom::ops::body {
namespace {

using value::Scalar;

constexpr int64_t kItemsPerStep = 16;  // Looking at an item is much quicker than making one.

// Neighbours in an array that get one number, or the neighbours in another array.
struct Run {
  int64_t first = 0;
  int64_t count = 1;
  Num source;
};

std::vector<Num> NumbersOf(Stage& stage, const List& list) {
  stage.Spend(std::ssize(list.items) / kItemsPerStep);
  std::vector<Num> numbers;
  numbers.reserve(list.items.size());
  for (const Cell* cell : list.items) {
    const Num* number = std::get_if<Num>(&stage.Read(cell));
    if (number == nullptr) stage.FailUnknown("an index into this list");
    numbers.push_back(*number);
  }
  return numbers;
}

Num Load(Stage& stage, const Num& number) {
  if (!number.kept()) return number;
  Num loaded = stage.NewSlot(number.type);
  stage.AppendCopy([number, slot = loaded.slot](Machine& machine) {
    machine.scalars[slot].emplace(machine.Get(number));
  });
  NoteUse(stage, number, false);
  return loaded;
}

// The array that holds the list but for some items, and has room for those.
std::optional<int> HomeOf(const List& list, const std::vector<Num>& numbers, NumType type) {
  const auto first = std::ranges::find_if(numbers, &Num::kept);
  if (first == numbers.end() || first->type != type || list.arrays.at(first->slot) < numbers.size())
    return std::nullopt;
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    if (numbers[i].kept() && (numbers[i].slot != first->slot || numbers[i].position != i))
      return std::nullopt;
  }
  return first->slot;
}

// Of the numbers that are not in the array yet.
std::vector<Run> RunsOf(const std::vector<Num>& numbers, int array) {
  std::vector<Run> runs;
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    if (numbers[i].kept() && numbers[i].slot == array) continue;
    if (!runs.empty() && runs.back().first + runs.back().count == i) {
      Num next = runs.back().source;
      if (next.kept()) next.position += runs.back().count;
      if (Same(next, numbers[i])) {
        ++runs.back().count;
        continue;
      }
    }
    runs.push_back({i, 1, numbers[i]});
  }
  return runs;
}

void Store(Machine& machine, const Run& run, const value::Value& array) {
  const Num& source = run.source;
  if (run.count == 1) return array(run.first) = Cast(machine.Get(source), array.Type());
  value::For(run.count, [&](const Scalar& i) {
    const Scalar item = source.kept() ? Scalar(machine.arrays[source.slot](source.position + i))
                                      : machine.Get(source);
    array(run.first + i) = Cast(item, array.Type());
  });
}

// Returns the slot of an array that has all the numbers. If nothing else is to write it, a new one
// is made outside the loops that change none of them.
int Gather(Stage& stage, List& list, const std::vector<Num>& numbers, NumType type, bool constant) {
  const std::optional<int> home = HomeOf(list, numbers, type);
  const int slot = home ? *home : stage.NewArraySlot();
  list.arrays.try_emplace(slot, numbers.size());
  std::vector<Run> runs = RunsOf(numbers, slot);
  if (runs.empty()) return slot;
  stage.Spend(std::ssize(runs));
  int newest = 0;
  for (const Run& run : runs) {
    NoteUse(stage, run.source, false);
    newest = std::max(newest, run.source.slot);
    constant = constant && !home && !run.source.kept();
  }
  if (home) stage.NoteAccess({slot, true});
  const int64_t size = std::ssize(numbers);
  const auto fill = [runs = std::move(runs), slot, size, type, is_new = !home](Machine& machine) {
    if (is_new) machine.arrays[slot] = value::Allocate(type.dtype, size, value::Fill::kNone);
    for (const Run& run : runs) Store(machine, run, machine.arrays[slot]);
  };
  if (constant) {
    stage.AppendEarly(fill, newest);
  } else {
    stage.Append(fill, static_cast<double>(size));
  }
  return slot;
}

Num LookUp(Stage& stage, const std::vector<Num>& numbers, const Num& position) {
  NumType type = numbers[0].type;
  for (const Num& number : numbers) type = Join(stage, {type, 0}, number);
  const value::Value table = value::Allocate(type.dtype, std::ssize(numbers));
  for (size_t i = 0; i < numbers.size(); ++i)
    table(i) = Cast(Scalar(numbers[i].number), type.dtype);
  return stage.Apply(type, [table](const Scalar& i) { return Scalar(table(i)); }, position);
}

// The type of a choice among the items, which meets them one by one. So the items before a wider
// type pass through the type that they have in common.
NumType Unify(Stage& stage, std::vector<Num>& numbers) {
  Num common = numbers[0];
  for (size_t i = 1; i < numbers.size(); ++i) {
    const NumType type = Join(stage, numbers[i], common);
    for (size_t j = 0; j < i && type != common.type; ++j) {
      if (numbers[j].type.dtype != common.type.dtype)
        numbers[j] = Convert(stage, Load(stage, numbers[j]), common.type);
    }
    common = {type, 0};
  }
  return common.type;
}

Access AccessTo(int array, bool writes, const Num& position) {
  return {array, writes, {{array, 0, position.slot, position.distinct_in}}};
}

}  // namespace

void NoteUse(Stage& stage, const Num& number, bool writes) {
  if (number.kept()) stage.NoteAccess({number.slot, writes});
}

Object ReadItem(Stage& stage, const Cell* cell) {
  const Object& item = stage.Read(cell);
  const Num* number = std::get_if<Num>(&item);
  return number != nullptr ? Load(stage, *number) : item;
}

void MoveToArray(Stage& stage, List& list, NumType type) {
  const std::vector<Num> numbers = NumbersOf(stage, list);
  const int array = Gather(stage, list, numbers, type, false);
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    const Num kept{.type = type, .slot = array, .position = i};
    if (!Same(kept, numbers[i])) stage.Write(list.items[i], kept);
  }
}

Num ItemAnywhere(Stage& stage, List& list, const Num& position) {
  std::vector<Num> numbers = NumbersOf(stage, list);
  if (numbers.empty()) return Int(0);
  const bool non_negative = std::ranges::all_of(numbers, &Num::non_negative);
  Num item;
  if (std::ranges::all_of(numbers, &Num::known)) {
    item = LookUp(stage, numbers, position);
  } else {
    stage.NoteIndexedList(numbers.size());
    item = stage.NewSlot(Unify(stage, numbers));
    const int array = Gather(stage, list, numbers, item.type, true);
    stage.Append([array, position, slot = item.slot](Machine& machine) {
      machine.scalars[slot].emplace(machine.arrays[array](machine.Get(position)));
    });
    stage.NoteAccess(AccessTo(array, false, position));
  }
  item.non_negative = non_negative;
  return item;
}

void SetItemAnywhere(Stage& stage, List& list, const Num& position, const Num& item) {
  stage.NoteIndexedList(list.items.size());
  const std::vector<Num> numbers = NumbersOf(stage, list);
  if (numbers.empty()) return;
  const NumType type = Join(stage, item, numbers[0]);
  if (std::ranges::any_of(numbers,
                          [&](const Num& old) { return Join(stage, item, old) != type; })) {
    // No array can hold items that go on having different types.
    for (int64_t i = 0; i < std::ssize(numbers); ++i) {
      const Num chosen = Compare(stage, "==", position, Int(i));
      stage.Write(list.items[i], Choose(stage, chosen, item, Load(stage, numbers[i])));
    }
    return;
  }
  list.assigned_anywhere = true;
  MoveToArray(stage, list, type);
  const int array = std::get<Num>(list.items[0]->value).slot;
  stage.Append([array, position, value = Convert(stage, item, type)](Machine& machine) {
    machine.arrays[array](machine.Get(position)) = machine.Get(value);
  });
  stage.NoteAccess(AccessTo(array, true, position));
}

}  // namespace einloom::ops::body
