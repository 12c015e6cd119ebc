// Branches, loops and assertions, where the condition may be unknown.
#ifndef OD_CPP_RUNTIME_CONTROL_H_
#define OD_CPP_RUNTIME_CONTROL_H_

#include "od/cpp/runtime/operations.h"

namespace einloom::od::rules {

// What would be lost by not evaluating an expression. Ordered.
enum class Effects : std::uint8_t {
  kNothing,
  kChecks,   // It may reach an assertion, so skipping it leaves the statement pending.
  kChanges,  // It may change a result or a list that outlives it, so the rule must stop.
};

// An expression that is evaluated later, or not at all. It borrows a lambda.
class Lazy {
 public:
  template <typename Lambda>
  Lazy(const Lambda& lambda)  // NOLINT(google-explicit-constructor)
      : lambda_(&lambda),
        call_([](const void* self) -> Value { return (*static_cast<const Lambda*>(self))(); }) {}

  Value operator()() const { return call_(lambda_); }

 private:
  const void* lambda_;
  Value (*call_)(const void*);
};

Value And(Value left, Lazy right, Effects effects = Effects::kNothing);
Value Or(Value left, Lazy right, Effects effects = Effects::kNothing);
Value Choose(Value condition, Lazy if_true, Lazy if_false, Effects effects = Effects::kNothing);

// `[element for item in list if filter]`, where each item costs `steps`. Flatten joins elements
// that are lists.
Value Collect(Value list, Value& item, Lazy filter, Lazy element, int64_t steps,
              Effects effects = Effects::kNothing);
Value Flatten(Args args);

// The condition of an `if` or a `while`. If it is unknown, the rule stops.
bool Decide(Value condition);

// Whether an assertion fails. If that is unknown it doesn't, and is pending. The second form is for
// a condition that can be false only because its last comparison was.
bool Refutes(Value condition);
bool RefutesComparison(Value condition);
[[noreturn]] void FailAssertion(Value message);

// A `for` statement. As in Python, it sees changes that are made to its list.
class Loop {
 public:
  explicit Loop(Value list);

  bool Next(Value& item);

 private:
  Value list_;
  Site site_;
  int64_t position_ = 0;
};

}  // namespace einloom::od::rules

#endif  // OD_CPP_RUNTIME_CONTROL_H_
