// Writes code that works out, before a nest of loops runs, what an int64 within it can be.
#ifndef ENGINE_VALUE_IR_SPANS_H_
#define ENGINE_VALUE_IR_SPANS_H_

#include <optional>
#include <unordered_map>

#include "engine/value/ir/builder.h"

namespace einloom::value::ir {

// Registers from before the nest.
struct Span {
  Id low = 0;
  Id high = 0;
  Id valid = 0;  // A bool. If it is false, something on the way to the ends may have wrapped.
};

class Spans {
 public:
  Spans(Builder& before, Id nest) : before_(before), inside_(Within(before.function(), nest)) {}

  bool IsInvariant(Id id) const { return !inside_.contains(id); }

  // Gives nothing for a number that depends on elements or variables.
  std::optional<Span> Of(Id id, int depth = 0);

  // A bool from before the nest. If it is true, `condition` is `truth` wherever it is computed.
  std::optional<Id> Surely(Id condition, bool truth, int depth = 0);

  // From now on `id` counts as `other`, which the caller makes sure of.
  void Equate(Id id, Id other) { known_[id] = Of(other); }

 private:
  std::optional<Span> Find(const Instruction& instruction, int depth);
  std::optional<Span> Combine(Op op, const Span& a, const Span& b);
  Id IsModest(const Span& span);
  Id Both(Id a, Id b) { return before_.Apply(Op::kAnd, {a, b}); }

  Builder& before_;
  Ids inside_;
  std::unordered_map<Id, std::optional<Span>> known_;
};

}  // namespace einloom::value::ir

#endif  // ENGINE_VALUE_IR_SPANS_H_
