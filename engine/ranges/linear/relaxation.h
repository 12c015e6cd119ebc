// Two planes that enclose a map over a box of its operands, with every rounding and leeway in it.
#ifndef ENGINE_RANGES_LINEAR_RELAXATION_H_
#define ENGINE_RANGES_LINEAR_RELAXATION_H_

#include <array>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "engine/ranges/linear/steps.h"

namespace einloom::ranges::linear {

// In real numbers, of a step's live operands.
struct Plane {
  std::array<double, kMostLiveOperands> slopes = {};
  double offset = 0;
};

// A value is at most `up`, and its negation at most `down`.
struct Planes {
  Plane up;
  Plane down;
};

// The planes with no slope.
Planes Level(const Interval& x);

class Relaxation {
 public:
  explicit Relaxation(const Step& map) : step_(map) {}

  // `operands` has one for each of the step's, and the live ones are finite. So are the planes, but
  // where intervals can't tell that the map is.
  Planes Over(std::span<const Interval> operands);

  // The operations on intervals that it has taken to follow curves, since this was last called.
  int64_t TakeExtraWork();

 private:
  struct Value {
    Interval range;
    Planes planes;
    bool live = false;
  };

  double SizeOf(const Plane& plane) const;
  double Top(const Plane& plane) const;
  Plane Mix(double a, const Plane& first, double b, const Plane& second, double offset) const;
  Planes Widened(const Planes& planes, double error) const;
  Planes Plus(const Planes& a, const Planes& b) const;
  Planes Times(const Value& x, const Interval& factor) const;
  Planes Greatest(const Value& a, const Value& b) const;
  static Value Negated(const Value& x);
  std::optional<Planes> Chosen(const Operation& select) const;
  std::optional<Planes> Exactly(const Operation& operation) const;
  std::optional<Planes> Follow(std::span<const Interval> operands);
  Planes ByPieces(std::span<const Interval> operands);

  const Step& step_;
  std::vector<Interval> box_;                     // Of the live operands.
  std::vector<Value> values_;                     // Of the operations.
  std::map<std::vector<double>, Planes> curves_;  // What ByPieces gave, by the operands' ends.
  int64_t extra_work_ = 0;
};

}  // namespace einloom::ranges::linear

#endif  // ENGINE_RANGES_LINEAR_RELAXATION_H_
