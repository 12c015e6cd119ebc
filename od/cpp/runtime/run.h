// The state of one run of a rule: its memory, its steps, its calls and what it has found. The run
// belongs to the thread, so that operations need only their operands.
#ifndef OD_CPP_RUNTIME_RUN_H_
#define OD_CPP_RUNTIME_RUN_H_

#include <array>
#include <cstddef>
#include <functional>
#include <set>
#include <tuple>

#include "od/cpp/runtime/value.h"

namespace einloom::od::rules {

inline constexpr int64_t kMaxSteps = 1'000'000;
inline constexpr int kMaxDepth = 64;  // Of calls, and of lists in lists.
inline constexpr int64_t kBytesPerStep = 8;
inline constexpr int64_t kMaxResults = 65'536;

// A set of results. The last bit stands for all those from 63 on.
using ResultSet = uint64_t;
constexpr ResultSet ResultBit(uint64_t result) {
  return ResultSet{1} << (result < 63 ? result : 63);
}

// A statement, as failures and unknowns need to know it.
struct Site {
  uint32_t line = 0;
  std::string_view text = {};
  // What a failure shows, separated by spaces: variables, and attributes with a dot before them.
  std::string_view shown = {};
  ResultSet retyped = 0;  // The results whose element types could be set from here on.
  int64_t steps = 1;
};

// The variables of one call of a function.
class Frame {
 public:
  // The first variables are the parameters. One that has no name is never shown.
  Frame(std::string_view file, std::span<const std::string_view> names, Args arguments);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame();

  Value& operator[](size_t slot) { return variables_[slot]; }

  // For a variable of this frame that may not have been assigned.
  Value Read(const Value& variable) const;

  // Begins a statement.
  void At(const Site& site);

  const Site& site() const { return site_; }
  std::string_view file() const { return file_; }
  const Frame* caller() const { return caller_; }

  // "file:line: text", and the values in it.
  std::string Describe(std::string_view detail) const;

 private:
  std::string_view file_;
  std::span<const std::string_view> names_;
  std::vector<Value> variables_;
  Site site_;
  Frame* caller_;
  int depth_;
};

struct Comparison {
  Value left;
  std::string_view symbol;
  Value right;
};

class Run {
 public:
  // `poll`, if there is one, is called now and then, and may throw to end the run.
  Run(const DomainInfo& of, const OperatorInfo& called, const std::function<void()>& poll);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() { current_ = outer_; }

  static Run& Current() { return *current_; }

  void Charge(int64_t steps) {
    if (steps <= next_check_ - steps_) {
      steps_ += steps;
    } else {
      ChargeSlowly(steps);
    }
  }

  void NotePending(std::string_view file, uint32_t line, std::string_view text);

  std::pmr::memory_resource& memory() { return memory_; }

  const DomainInfo& domain;
  const OperatorInfo& op;
  std::vector<std::optional<Attribute>> attributes;  // Parallel to the declared ones.
  const TensorType* first_argument = nullptr;
  Inference inference;
  Frame* frame = nullptr;
  Comparison compared;  // The latest.
  Comparison refuted;   // The one that made an assertion fail, if it has a symbol.

 private:
  void ChargeSlowly(int64_t steps);

  static inline thread_local Run* current_ = nullptr;

  Run* outer_;
  const std::function<void()>& poll_;
  int64_t steps_ = 0;
  int64_t next_check_;
  std::set<std::tuple<uint32_t, std::string_view, std::string_view>> noted_;
  std::array<std::byte, 4096> first_block_;  // Most rules need no more.
  std::pmr::monotonic_buffer_resource memory_;
};

// Work is charged before it is done, so too much of it fails at once.
inline void Charge(int64_t steps) { Run::Current().Charge(steps); }
inline void ChargeText(std::string_view text) { Charge(std::ssize(text) / kBytesPerStep); }

// Throws RuleError, with the operator, the current statement and its values.
[[noreturn]] void Fail(std::string_view message, std::string_view detail = {});
[[noreturn]] void FailType(std::string_view expected, Value found);

// Notes that the current statement can't be fully checked yet.
void Defer();

// Thrown by Stop, and caught where the run began.
struct Stopped {
  ResultSet retyped;
};

// Ends the run, since what happens next depends on something unknown.
[[noreturn]] void Stop();

// An empty list, charged for `capacity` items.
Items& NewList(int64_t capacity);
Value NewString(std::string_view text, Kind kind = Kind::kString);
Value NewRange(const Progression& progression);

}  // namespace einloom::od::rules

#endif  // OD_CPP_RUNTIME_RUN_H_
