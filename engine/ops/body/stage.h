// The state of a body that is being specialised: the instructions so far, and its variables and
// lists. Every change to those is logged, so that a loop or a branch can be tried and taken back.
#ifndef ENGINE_OPS_BODY_STAGE_H_
#define ENGINE_OPS_BODY_STAGE_H_

#include <fmt/format.h>

#include <deque>
#include <functional>
#include <memory>
#include <set>
#include <string>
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

// A read or a write of an element of a result.
struct Access {
  int root = 0;
  bool writes = false;
  std::vector<Subscript> path;
};

// The body of a loop or a branch, and what it did to the cells that are older than it.
struct Region {
  Block block;
  double work = 0;  // Roughly the instructions that one run of it carries out.
  std::vector<std::pair<Cell*, Object>> changes;
  int64_t born = 0;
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
  };

  Stage();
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
  // `function` takes and gives Scalars. It is called at once if all its operands are known.
  template <typename F, typename... Nums>
  Num Apply(NumType type, const F& function, const Nums&... operands) {
    if ((operands.known() && ...))
      return Fold(type, [&] { return function(value::Scalar(operands.number)...); });
    Num result = NewSlot(type);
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

  // Trials.
  Mark Here() const;
  void GoBack(const Mark& mark);
  // Collects the instructions of `body` apart, and takes its changes to older cells back.
  Region Speculate(const std::function<void()>& body);
  // Calls `body`, and keeps what it did only if that needed no instruction.
  bool TryWithoutInstructions(const std::function<void()>& body);

  // The outermost block, which holds on to the places.
  std::function<void(Machine&)> Finish();

  // Variables that have no value on a path that has jumped to the end of the round or the loop.
  std::vector<Cell*> unset_after_jump;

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
};

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_STAGE_H_
