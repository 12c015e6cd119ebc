#include "engine/ops/body/stage.h"

#include <algorithm>

#include "base/call_scope.h"
#include "engine/value/control_flow.h"
#include "engine/value/error_place.h"

namespace einloom::ops::body {
namespace {

constexpr int64_t kMostSteps = 1'000'000;
// It bounds the memory of a body in either mode. What is compiled has a lower limit of its own.
constexpr int64_t kMostInstructions = 100'000;

struct InstructionNeeded {};

}  // namespace

Stage::Stage(bool unrolls_long_lists)
    : places_(std::make_shared<std::set<std::string>>()),
      place_(&*places_->emplace().first),
      unrolls_long_lists_(unrolls_long_lists) {}

void Stage::MoveTo(const std::string& file, uint32_t line) {
  place_ = &*places_->insert(line == 0 ? file + ": " : fmt::format("{}:{}: ", file, line)).first;
}

void Stage::FailUnknown(std::string_view what) const {
  throw NeedsKnowing(fmt::format(
      "{}{} must follow from shapes and attributes alone, and not from elements or a long loop",
      *place_, what));
}

void Stage::Spend(int64_t steps) {
  if (steps > kMostSteps - steps_) {
    throw Error(ErrorCode::kResourceExhausted,
                fmt::format("{}preparing the body takes more than {} steps; keep its lists short",
                            *place_, kMostSteps));
  }
  if ((steps_ + steps) / 4096 != steps_ / 4096) CurrentContext().ThrowIfStopped();
  steps_ += steps;
}

Cell* Stage::NewCell(Object value, int64_t born) {
  Spend();
  return &cells_.emplace_back(Cell{std::move(value), born});
}

List* Stage::NewList(std::vector<Object> items) {
  List* list = &lists_.emplace_back(List{.born = clock_});
  for (Object& item : items) list->items.emplace_back(NewCell(std::move(item)))->list = list;
  return list;
}

void Stage::Write(Cell* cell, Object value) {
  log_.push_back({cell, std::exchange(cell->value, std::move(value))});
}

void Stage::Splice(List* list, size_t position, size_t count, std::vector<Object> items) {
  if (list->born < region_.born) FailUnknown("the length of a list");
  Spend(std::ssize(list->items) - static_cast<int64_t>(position));
  const std::vector<Cell*> tail(list->items.begin() + static_cast<ptrdiff_t>(position),
                                list->items.end());
  log_.push_back({.undo = [list, position, tail] {
    list->items.resize(position);
    list->items.insert(list->items.end(), tail.begin(), tail.end());
  }});
  list->items.resize(position);
  for (Object& item : items) list->items.emplace_back(NewCell(std::move(item)))->list = list;
  list->items.insert(list->items.end(), tail.begin() + static_cast<ptrdiff_t>(count), tail.end());
}

const Object& Stage::Read(const Cell* cell, std::string_view name) const {
  const auto* unusable = std::get_if<Unusable>(&cell->value);
  if (unusable == nullptr) return cell->value;
  if (!unusable->by_control_flow) Fail("{} {}", name, unusable->why);
  throw NeedsKnowing(fmt::format("{}{} {}", *place_, name, unusable->why));
}

void Stage::Append(std::function<void(Machine&)> run, double work) {
  if (!instructions_allowed_) throw InstructionNeeded();
  if (++size_ > kMostInstructions) {
    throw Error(ErrorCode::kResourceExhausted,
                fmt::format("{}the body unrolls to more than {} instructions; loop over a range "
                            "and index arrays, in place of long lists",
                            *place_, kMostInstructions));
  }
  region_.block.push_back({place_, std::move(run)});
  region_.work += work;
}

void Stage::AppendCopy(std::function<void(Machine&)> run) {
  const bool allowed = std::exchange(instructions_allowed_, true);
  Append(std::move(run));
  instructions_allowed_ = allowed;
}

void Stage::AppendEarly(std::function<void(Machine&)> run, int newest_operand) {
  if (newest_operand >= region_.first_slot) return Append(std::move(run));
  if (!instructions_allowed_) throw InstructionNeeded();
  region_.before.push_back({std::move(run), newest_operand});
}

Block Stage::Accept(Region region) {
  for (EarlyInstruction& early : region.before)
    AppendEarly(std::move(early.run), early.newest_operand);
  return std::move(region.block);
}

void Stage::NoteIndexedList(size_t length) {
  constexpr size_t kLongestShortList = 64;
  if (length <= kLongestShortList) return;
  if (unrolls_long_lists_) FailUnknown("an index into a long list");
  indexes_long_list_ = true;
}

std::optional<std::set<Typing>> Stage::Typings() const {
  if (rounds_early_) return std::nullopt;
  std::set<Typing> all;
  for (const auto& [place, site, dtype] : std::set(typings_.begin(), typings_.end()))
    all.insert({*place, site, dtype});
  const auto alike = [](const Typing& a, const Typing& b) {
    return a.site == b.site && a.place == b.place;
  };
  if (std::ranges::adjacent_find(all, alike) != all.end()) return std::nullopt;
  return all;
}

Num Stage::Fold(NumType type, const std::function<value::Scalar()>& compute) const {
  const value::ErrorPlace place(*place_);
  const value::Scalar result = compute();
  return {.type = type,
          .number = value::Operand(result).Read(),
          .non_negative = type.kind() <= DTypeKind::kInteger && result.Get<int64_t>() >= 0};
}

void Stage::Require(const Num& holds, const std::string& message) {
  if (holds.known() && holds.integer() != 0) return;
  Append([holds, message](Machine& machine) { value::Require(machine.Get(holds), message); });
}

Stage::Mark Stage::Here() const {
  return {log_.size(),  region_.block.size(),  accesses_.size(), size_,
          region_.work, region_.before.size(), typings_.size(),  array_slots_};
}

void Stage::GoBack(const Mark& mark) {
  for (; log_.size() > mark.log; log_.pop_back()) {
    Change& change = log_.back();
    if (change.undo) {
      change.undo();
    } else {
      change.cell->value = std::move(change.old);
    }
  }
  region_.block.resize(mark.instructions);
  region_.work = mark.work;
  accesses_.resize(mark.accesses);
  size_ = mark.size;
  region_.before.resize(mark.early);
  typings_.resize(mark.typings);
}

Region Stage::Speculate(const std::function<void()>& body, std::optional<int> first_slot) {
  if (!instructions_allowed_) throw InstructionNeeded();
  Region other{.born = ++clock_, .first_slot = first_slot.value_or(scalar_slots_)};
  const size_t start = log_.size();
  const std::string* place = place_;
  std::swap(region_, other);
  try {
    body();
  } catch (...) {
    std::swap(region_, other);
    throw;
  }
  std::swap(region_, other);
  place_ = place;

  // The first entry for a cell has its value from before. Younger cells stay as they are, since a
  // list that was made here may be among the changes.
  std::set<Cell*> seen;
  for (size_t i = start; i < log_.size(); ++i) {
    Cell* cell = log_[i].cell;
    if (cell != nullptr && cell->born < other.born && seen.insert(cell).second)
      other.changes.emplace_back(cell, std::exchange(cell->value, std::move(log_[i].old)));
  }
  log_.resize(start);
  return other;
}

bool Stage::TryWithoutInstructions(const std::function<void()>& body) {
  // A trial within a trial fails the outer one as well.
  if (!instructions_allowed_) return body(), true;
  const Mark mark = Here();
  const std::string* place = place_;
  instructions_allowed_ = false;
  const std::shared_ptr<void> allow(nullptr, [&](void* /*none*/) { instructions_allowed_ = true; });
  try {
    body();
    return true;
  } catch (const InstructionNeeded&) {
    GoBack(mark);
    place_ = place;
    return false;
  }
}

std::function<void(Machine&)> Stage::Finish() {
  return [places = places_, block = std::move(region_.block), scalars = scalar_slots_,
          arrays = array_slots_](Machine& machine) {
    machine.scalars.resize(scalars);
    machine.arrays.resize(arrays);
    machine.Run(block);
  };
}

}  // namespace einloom::ops::body
