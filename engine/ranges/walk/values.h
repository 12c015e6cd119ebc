// What a walk through a graph knows of one tensor. Most have a Term, and so a shape and blocks. One
// whose shape depends on elements, or that an unknown operator made, has only a hull.
#ifndef ENGINE_RANGES_WALK_VALUES_H_
#define ENGINE_RANGES_WALK_VALUES_H_

#include <array>
#include <optional>
#include <vector>

#include "engine/ranges/terms/term_bounds.h"
#include "engine/registry/infer.h"

namespace einloom::ranges {

using Hulls = std::array<Interval, 2>;  // By Runs.

struct Value {
  ops::Term term;
  registry::TensorType type;
  std::optional<Hulls> hulls;  // A constant's are found when they are first needed.
  int record = -1;             // In the Ledger.
  bool saturated = false;      // It is near its type's limit because of a suspect.
  bool blind = false;          // Nothing is known of it, and a suspect already says so.
  bool from_sizes = false;     // It follows from open sizes and constants alone.

  bool IsConstant() const { return term && term.IsConstant(); }
  // Whether it would be a constant if all sizes were fixed.
  bool IsSettled() const { return from_sizes || IsConstant(); }
};

using Values = std::vector<Value>;

class ValueMaker {
 public:
  ValueMaker(TermBounds& terms, int64_t max_blocks) : terms_(terms), max_blocks_(max_blocks) {}

  TermBounds& terms() const { return terms_; }

  // Of a Term that has been bounded.
  Value Of(const ops::Term& term) const;
  // It has a Term if the type has a shape.
  Value Within(registry::TensorType type, const Hulls& hulls) const;
  Value Unknown(registry::TensorType type) const;
  // One or the other. The record is that of `a`.
  Value Either(const Value& a, const Value& b) const;

  Hulls HullsOf(const Value& value) const;

 private:
  TermBounds& terms_;
  const int64_t max_blocks_;
};

// What the two have in common.
registry::TensorType CommonType(const registry::TensorType& a, const registry::TensorType& b);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_WALK_VALUES_H_
