#include "engine/ranges/terms/follow_recipe.h"

#include <algorithm>
#include <cmath>

namespace einloom::ranges {
namespace {

using Kind = Operation::Kind;
using Action = Recipe::Action;

constexpr int64_t kOperationsPerMap = 1 << 20;
constexpr int kMostNestedChoices = 3;
constexpr int kMostCuts = 48;

// With room for the arithmetic that gave its ends. Whether it may be NaN is left open.
Interval Between(double lo, double hi, DType dtype) {
  lo = RoundDown(lo, dtype);
  hi = RoundUp(hi, dtype);
  const double most = FormatOf(dtype).most;
  return {std::max(lo, -most), std::min(hi, most), !(lo >= -most), !(hi <= most), true};
}

Interval ApplyRelations(const Action& action, const std::vector<Interval>& values,
                        Interval result) {
  if (action.bound) result = Meet(result, *action.bound);
  if (action.radius) {
    double radius = action.radius->scale;
    for (const int factor : action.radius->factors) radius *= values[factor].Magnitude();
    radius += action.radius->slack;
    const Interval centre = action.radius->centre < 0 ? Point(0) : values[action.radius->centre];
    if (std::isfinite(radius) && centre.HasNumbers())
      result =
          Meet(result, Between(centre.Least() - radius, centre.Greatest() + radius, action.dtype));
  }
  if (action.blend) {
    const Interval ends = Join(values[(*action.blend)[0]], values[(*action.blend)[1]]);
    const Format& format = FormatOf(action.dtype);
    const Interval& share = values[(*action.blend)[2]];
    const double excess = std::max({0.0, -share.lo, share.hi - 1});
    const double error = (6 * format.unit + 3 * excess) * ends.Magnitude() + 2 * format.tiny;
    if (ends.HasNumbers())
      result = Meet(result, Between(ends.Least() - error, ends.Greatest() + error, action.dtype));
  }
  return result;
}

bool Holds(Op comparison, Order order) {
  if (comparison == Op::kNotEqual) return order != Order::kEqual;
  return (order == Order::kEqual && comparison != Op::kLess) ||
         (order == Order::kLess && comparison != Op::kEqual);
}

// Where to cut a range of floats, so that a few cuts reach any scale. It is below `hi`.
double CutOf(double lo, double hi, DType dtype) {
  if (lo < 0 && hi >= 0) return -FormatOf(dtype).tiny;
  if (lo == 0) return 0;
  const double near = std::min(std::abs(lo), std::abs(hi));
  const double far = std::max(std::abs(lo), std::abs(hi));
  double cut = near / 2 + far / 2;
  if (near < 0.25 && far > 4) {
    cut = 1;
  } else if (far > 4 * near) {
    cut = far <= 4 ? std::max(std::sqrt(near) * std::sqrt(far), far * std::min(far, 0.25))
                   : std::sqrt(near) * std::sqrt(far);
  }
  cut = RoundDown(std::copysign(cut, lo), dtype);
  return cut >= lo && cut < hi ? cut : lo;
}

}  // namespace

RecipeFollower::RecipeFollower(const Recipe& recipe, int64_t blocks)
    : recipe_(recipe),
      allowance_(std::max(kOperationsPerMap / blocks, 8 * std::ssize(recipe.actions))),
      values_(recipe.actions.size()) {}

Interval RecipeFollower::Bound(std::span<const Interval> givens) {
  spent_ = 0;
  const Interval whole = Run(givens);
  return recipe_.variable < 0 ? whole : Meet(whole, RunInPieces(givens, whole));
}

Interval RecipeFollower::Run(std::span<const Interval> givens) {
  for (size_t i = 0; i < values_.size(); ++i) {
    const Action& action = recipe_.actions[i];
    if (action.kind == Kind::kLiteral) {
      values_[i] = action.literal;
    } else if (action.kind == Kind::kInput) {
      const Interval& given = givens[action.given];
      values_[i] = action.arity == 0 ? given : Meet(given, values_[action.operands[0]]);
    } else {
      values_[i] = ApplyRelations(action, values_, Compute(action, values_, 0));
    }
  }
  return values_.back();
}

// Cuts the piece whose bounds stand furthest out from what single values are known to give.
Interval RecipeFollower::RunInPieces(std::span<const Interval> givens, const Interval& whole) {
  const Action& variable = recipe_.actions[recipe_.variable];
  const Interval range = givens[variable.given];
  if (range.lo >= range.hi) return whole;
  Values own(givens.begin(), givens.end());
  const auto run = [&](const Interval& piece) {
    own[variable.given] = piece;
    return Run(own);
  };
  Interval reached = Join(run(Point(range.lo)), run(Point(range.hi)));
  const auto excess = [&](const std::pair<Interval, Interval>& piece) -> double {
    const auto& [from, to] = piece;
    if (from.lo == from.hi) return 0;
    if (!to.IsFinite() && reached.IsFinite()) return kInfinity;
    if (!to.HasNumbers()) return 0;
    if (!reached.HasNumbers()) return kInfinity;
    const double floor = 0.01 * std::min(1.0, reached.hi - reached.lo);
    const auto beyond = [&](double bound, double known) {
      // Whether it may be 0 matters to a Log or a Div, however near it is.
      const double room = known < 0 && bound >= 0 ? 0 : 0.02 * std::abs(known) + floor;
      return bound - known - room;
    };
    return std::max(beyond(to.hi, reached.hi), beyond(-to.lo, -reached.lo));
  };

  // A float16 may not have been rounded.
  const DType grid = variable.dtype == DType::kFloat16 ? DType::kFloat32 : variable.dtype;
  const Interval numbers{range.lo, range.hi};
  std::vector<std::pair<Interval, Interval>> pieces = {
      {numbers, range.IsFinite() ? whole : run(numbers)}};
  for (int cuts = 0; cuts < kMostCuts && spent_ < allowance_; ++cuts) {
    const auto worst = std::ranges::max_element(pieces, {}, excess);
    if (excess(*worst) <= 0) break;
    const Interval from = worst->first;
    const double cut = CutOf(from.lo, from.hi, grid);
    const Interval lower{from.lo, cut};
    const Interval upper{RoundUp(std::nextafter(cut, kInfinity), grid), from.hi};
    reached = Join(reached, run(Point(cut)));
    *worst = {lower, run(lower)};
    if (upper.HasNumbers()) pieces.emplace_back(upper, run(upper));
  }
  Interval result;
  if (!range.IsFinite())
    result = run({kInfinity, -kInfinity, range.below, range.above, range.nan, range.causes});
  for (const auto& [from, to] : pieces) result = Join(result, to);
  return result;
}

// NOLINTBEGIN(misc-no-recursion): choices count their depth, and operands come before their users.
Interval RecipeFollower::Compute(const Action& action, const Values& values, int depth) {
  ++spent_;
  const auto [a, b, c] = action.operands;
  if (action.Is(Op::kSelect) && values[a].lo < values[a].hi && depth < kMostNestedChoices &&
      spent_ < allowance_)
    return Choose(action, values, depth);
  return Perform(action, {values[a], values[b], values[c]}, action.arity == 2 && a == b);
}

Interval RecipeFollower::Choose(const Action& action, const Values& values, int depth) {
  Interval result;
  for (const bool truth : {true, false}) {
    const int branch = action.operands[truth ? 1 : 2];
    Assume(action.operands[0], truth, values, [&](Values narrowed) {
      for (int i = 0; i <= branch; ++i) {
        const Action& next = recipe_.actions[i];
        if (std::all_of(next.operands.begin(), next.operands.begin() + next.arity,
                        [&](int operand) { return narrowed[operand] == values[operand]; }))
          continue;
        narrowed[i] = next.kind == Kind::kInput
                          ? Meet(narrowed[i], narrowed[next.operands[0]])
                          : Meet(Compute(next, narrowed, depth + 1), narrowed[i]);
      }
      result = Join(result, narrowed[branch]);
    });
  }
  return result;
}

// Visits cases that between them cover all in which the condition has that truth.
void RecipeFollower::Assume(int condition, bool truth, const Values& values, const Visit& visit) {
  if (!Contains(values[condition], Point(truth ? 1 : 0))) return;
  const Action& action = recipe_.actions[condition];
  const int a = action.operands[0];
  const int b = action.operands[1];
  if (++spent_ > allowance_) return visit(values);
  if (action.kind == Kind::kInput && action.arity == 1) return Assume(a, truth, values, visit);
  if (action.Is(Op::kNot)) return Assume(a, !truth, values, visit);
  if (action.Is(truth ? Op::kAnd : Op::kOr))
    return Assume(a, truth, values, [&](const Values& first) { Assume(b, truth, first, visit); });
  if (action.Is(truth ? Op::kOr : Op::kAnd)) {
    Assume(a, truth, values, visit);
    return Assume(b, truth, values, visit);
  }
  if (!action.Is(Op::kEqual) && !action.Is(Op::kNotEqual) && !action.Is(Op::kLess) &&
      !action.Is(Op::kLessEqual))
    return visit(values);
  for (const Order order : {Order::kLess, Order::kEqual, Order::kGreater, Order::kUnordered}) {
    if (Holds(action.op, order) != truth ||
        (a == b && (order == Order::kLess || order == Order::kGreater)))
      continue;
    Interval left = values[a];
    Interval right = values[b];
    if (!Narrow(order, action.from, left, right)) continue;
    if (a == b && order == Order::kUnordered) left = right = Meet(left, Point(std::nan("")));
    Values narrowed = values;
    narrowed[a] = left;
    narrowed[b] = right;
    NarrowOperand(a, narrowed);
    NarrowOperand(b, narrowed);
    visit(narrowed);
  }
}

// From what is known of an action to what its operand must be.
void RecipeFollower::NarrowOperand(int action, Values& values) const {
  const Action& own = recipe_.actions[action];
  if (own.arity != 1) return;
  Interval allowed = values[action];
  if (own.kind != Kind::kInput) {
    if (KindOf(own.dtype) != DTypeKind::kFloat || !(own.Is(Op::kNeg) || own.Is(Op::kAbs))) return;
    const Interval negated{-allowed.hi, -allowed.lo, allowed.above, allowed.below, allowed.nan};
    allowed = own.Is(Op::kNeg) ? negated : Join(allowed, negated);
  }
  values[own.operands[0]] = Meet(values[own.operands[0]], allowed);
  NarrowOperand(own.operands[0], values);
}
// NOLINTEND(misc-no-recursion)

}  // namespace einloom::ranges
