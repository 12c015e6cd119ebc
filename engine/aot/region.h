// The sizes for which a lowering went one way: each is 0, is 1 or is larger, and together they meet
// the conditions that the lowering relied on. It is plain data, and quick to ask.
#ifndef ENGINE_AOT_REGION_H_
#define ENGINE_AOT_REGION_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/core/size.h"

namespace einloom::aot {

using Point = std::vector<int64_t>;  // A value for each open size.

// As in the engine, smaller sizes are lowered as numbers, since they broadcast or leave loops out.
inline constexpr int64_t kLeastOpenSize = 2;

// A number whose digits in base 3 say which sizes are 0, 1 or larger.
int64_t PatternOf(const Point& point);

class Region {
 public:
  struct Product {
    int64_t factor = 0;
    std::vector<int> variables;
  };
  using Sum = std::vector<Product>;

  struct Condition {
    Sum left;
    Sum right;
    bool is_equality = true;  // Otherwise it is `left < right`.
    bool holds = true;
    std::string cause;
    std::set<int> sizes;  // Those that it depends on.

    // Whether it says that one size has one value.
    bool IsPin() const;
    // The magnitude of a side that is a number, or else 0.
    int64_t Bound() const;
  };

  // `symbols` has one for each size of `example`, in order.
  Region(Point example, const Symbols& symbols);

  const Point& example() const { return example_; }
  const std::vector<Condition>& conditions() const { return conditions_; }
  std::set<int64_t> FixedDivisors() const;

  bool Contains(const Point& point) const;
  bool Meets(const Condition& condition, const Point& point) const;
  // -1, 0 or 1, as the left side is less, equal or greater. Nothing if a side has no value.
  std::optional<int> Compare(const Condition& condition, const Point& point) const;

  // A rule that refuses is run again on numbers to word its message, which pins all that it sees.
  void DropLastPins();

 private:
  // A size, or else a quotient that is rounded down.
  struct Variable {
    int size = -1;
    Sum dividend;
    Sum divisor;
    std::set<int> sizes;
  };

  Sum SumOf(const Size& size, std::map<int, int>& known, std::set<int>& sizes);
  bool Evaluate(const Point& point) const;
  std::optional<int64_t> ValueOf(const Sum& sum) const;
  std::optional<int> Compare(const Condition& condition) const;
  bool Meets(const Condition& condition) const;

  Point example_;
  std::vector<Variable> variables_;  // Each after its parts.
  std::vector<Condition> conditions_;
  mutable std::vector<int64_t> values_;  // Of the variables, at the last point evaluated.
};

}  // namespace einloom::aot

#endif  // ENGINE_AOT_REGION_H_
