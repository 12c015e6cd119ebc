// The state of a body that is being specialised: the instructions so far, and its variables and
// lists. Every change to those is logged, so that a loop or a branch can be tried and taken back.
#ifndef ENGINE_OPS_BODY_STAGE_H_
#define ENGINE_OPS_BODY_STAGE_H_

#include <fmt/format.h>

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "base/cancellation.h"
#include "base/error.h"
#include "engine/ops/body/machine.h"
#include "engine/ops/body/objects.h"

namespace einloom::ops::body {

// A refusal for want of knowing something before the body runs. Unrolling a loop may avoid it.
class NeedsKnowing : public Error {
 public:
  explicit NeedsKnowing(const std::string& message) : Error(ErrorCode::kInvalidArgument, message) {}
};

// Of a loop whose count isn't known. It errs towards threads, since the kernel has the last word.
inline constexpr double kAssumedRounds = 1024;

// A read or a write of an element of a result or a local array.
struct Access {
  int root = 0;
  bool writes = false;
  std::vector<Subscript> path;
};

// An instruction that may as well run before the loops and branches that come after its operands.
struct EarlyInstruction {
  std::function<void(Machine&)> run;
  int newest_operand = 0;  // Its slot.
};

// The body of a loop or a branch, and what it did to the cells that are older than it.
struct Region {
  Block block;
  double work = 0;  // Roughly the instructions that one run of it carries out.
  std::vector<std::pair<Cell*, Object>> changes;
  int64_t born = 0;
  int first_slot = 0;  // Of the numbers that it makes or changes.
  std::vector<EarlyInstruction> before;
};

// The type that the operator at a place in the source has worked in.
struct Typing {
  std::string place;
  const void* site = nullptr;
  DType dtype = DType::kInt64;

  auto operator<=>(const Typing&) const = default;
};

class Stage {
 public:
  // A point to go back to.
  struct Mark {
    size_t log = 0;
    size_t instructions = 0;
    size_t accesses = 0;
    int64_t size = 0;
    double work = 0;
    size_t early = 0;
    size_t typings = 0;
    int arrays = 0;  // Those from this slot on are made after it.
  };

  // With `unrolls_long_lists`, an index into a long list must be known.
  explicit Stage(bool unrolls_long_lists = false);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  // Errors.
  const std::string* place() const { return place_; }
  void MoveTo(const std::string* place) { place_ = place; }
  void MoveTo(const std::string& file, uint32_t line);
  template <typename... Args>
  [[noreturn]] void Fail(fmt::format_string<Args...> format, Args&&... args) const {
    throw Error(ErrorCode::kInvalidArgument,
                *place_ + fmt::format(format, std::forward<Args>(args)...));
  }
  [[noreturn]] void FailUnknown(std::string_view what) const;
  // Counts against the limit on steps.
  void Spend(int64_t steps = 1);

  // Variables and lists. Their ages count from a clock that each region advances.
  int64_t now() const { return clock_; }
  Cell* NewCell(Object value) { return NewCell(std::move(value), clock_); }
  Cell* NewCell(Object value, int64_t born);
  List* NewList(std::vector<Object> items);
  void Write(Cell* cell, Object value);
  // Replaces `count` items from `position` on.
  void Splice(List* list, size_t position, size_t count, std::vector<Object> items);
  // Refuses what is Unusable, calling it `name`.
  const Object& Read(const Cell* cell, std::string_view name = "an item of the list") const;

  // Instructions.
  int NewArraySlot() { return array_slots_++; }
  Num NewSlot(NumType type) { return {.type = type, .slot = scalar_slots_++}; }
  void Append(std::function<void(Machine&)> run, double work = 1);
  // One that only copies a number, which TryWithoutInstructions lets pass.
  void AppendCopy(std::function<void(Machine&)> run);
  void AppendEarly(std::function<void(Machine&)> run, int newest_operand);
  // `function` takes and gives Scalars. It is called at once if all its operands are known.
  template <typename F, typename... Nums>
  Num Apply(NumType type, const F& function, const Nums&... operands) {
    if ((operands.known() && ...))
      return Fold(type, [&] { return function(value::Scalar(operands.number)...); });
    Num result = NewSlot(type);
    result.of_sizes = (operands.foreseen() && ...);
    Append([function, slot = result.slot, operands...](Machine& machine) {
      machine.scalars[slot].emplace(function(machine.Get(operands)...));
    });
    return result;
  }
  // `holds` is a bool.
  void Require(const Num& holds, const std::string& message);
  void NoteAccess(Access access) { accesses_.push_back(std::move(access)); }
  std::span<const Access> AccessesSince(const Mark& mark) const {
    return std::span(accesses_).subspan(mark.accesses);
  }

  // What tells whether unrolling the loops over long lists would give other bits.
  void NoteIndexedList(size_t length);
  void NoteType(const void* site, DType dtype) { typings_.emplace_back(place_, site, dtype); }
  Num NoteType(const void* site, const Num& result) {
    return NoteType(site, result.type.dtype), result;
  }
  void NoteRounding() { rounds_early_ = true; }
  bool indexes_long_list() const { return indexes_long_list_; }
  // Gives nothing if a number was rounded to fit a variable, or an operator had several types.
  std::optional<std::set<Typing>> Typings() const;

  // Trials.
  Mark Here() const;
  void GoBack(const Mark& mark);
  // Collects the instructions of `body` apart, and takes its changes to older cells back.
  // A loop gives the first slot of the numbers that it changes.
  Region Speculate(const std::function<void()>& body, std::optional<int> first_slot = {});
  // Appends what the region wants to run before it, and returns the rest.
  Block Accept(Region region);
  // Calls `body`, and keeps what it did only if that needed no instruction.
  bool TryWithoutInstructions(const std::function<void()>& body);

  // The outermost block, which holds on to the places.
  std::function<void(Machine&)> Finish();

  // Variables that have no value on a path that has jumped to the end of the round or the loop.
  std::vector<Cell*> unset_after_jump;
  std::string name_for_array;  // In errors, of one that the current statement makes.

 private:
  struct Change {
    Cell* cell = nullptr;
    Object old;
    std::function<void()> undo;  // If it changed a list's length instead.
  };

  Num Fold(NumType type, const std::function<value::Scalar()>& compute) const;

  std::shared_ptr<std::set<std::string>> places_;
  const std::string* place_;
  int64_t steps_ = 0;

  std::deque<Cell> cells_;
  std::deque<List> lists_;
  std::vector<Change> log_;
  int64_t clock_ = 0;

  Region region_;
  int64_t size_ = 0;  // The instructions in all blocks.
  bool instructions_allowed_ = true;
  int scalar_slots_ = 0;
  int array_slots_ = 0;
  std::vector<Access> accesses_;

  bool unrolls_long_lists_;
  bool indexes_long_list_ = false;
  bool rounds_early_ = false;
  std::vector<std::tuple<const std::string*, const void*, DType>> typings_;
};

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_STAGE_H_
