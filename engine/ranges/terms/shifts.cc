#include "engine/ranges/terms/shifts.h"

#include <algorithm>
#include <cmath>

#include "engine/ranges/sizes/open_sizes.h"

namespace einloom::ranges {
namespace {

using Id = Formula::Id;
using Vertex = Formula::Vertex;
using ops::Primitive;
using ops::Reduction;

constexpr int kMostDepth = 8;

// The axes along which `id` is this reduction of `x`.
std::optional<ops::Axes> AxesOfReduction(Formula& f, Id id, Id x, Reduction reduction) {
  id = f.Resolve(id);
  if (!f[id].IsLeafOf(Primitive::Kind::kReduce) || f[id].sight.root->reduction != reduction)
    return std::nullopt;
  for (Formula::Member& member : f.MembersOf(id)) {
    if (f.Same(member.element, x)) return std::move(member.axes);
  }
  return std::nullopt;
}

// At the greatest sizes.
double CountAlong(const Formula& f, const ops::Axes& axes) {
  double count = 1;
  for (const int axis : axes) count *= static_cast<double>(Greatest(f.frame()[axis]));
  return count;
}

// A value is `core` times `factor`, but for rounding.
struct Scaled {
  Id core = 0;
  double factor = 1;
  double error = 0;      // Relative.
  double underflow = 0;  // Absolute.
};

// Takes off casts between floats, relative errors, and positive constant factors.
Scaled Unscale(Formula& f, Id id) {
  Scaled scaled{id};
  const auto constant = [&](Id operand) {
    const Interval hull = f.Hull(operand);
    return hull.IsPoint() && hull.lo > 0 ? hull.lo : 0;
  };
  for (int depth = 0; depth < kMostDepth; ++depth) {
    const Vertex& vertex = f.Look(scaled.core);
    if (KindOf(vertex.dtype) != DTypeKind::kFloat || KindOf(vertex.from) != DTypeKind::kFloat)
      break;
    auto [a, b, unused] = vertex.operands;
    if (vertex.Is(Op::kMul) && constant(b) == 0) std::swap(a, b);
    const bool scales = (vertex.Is(Op::kMul) || vertex.Is(Op::kDiv)) && constant(b) > 0;
    if (!scales && !vertex.Is(Op::kCast) && !vertex.IsRelativeError()) break;
    const Format& format = FormatOf(vertex.dtype);
    scaled.underflow += 2 * format.tiny * scaled.factor;
    scaled.error = (1 + scaled.error) * (1 + vertex.leeway.relative) * (1 + 4 * format.unit) - 1;
    if (scales) scaled.factor *= vertex.Is(Op::kMul) ? constant(b) : 1 / constant(b);
    scaled.core = a;
  }
  return scaled;
}

// A value as it was before some readers may have rounded it to float16.
struct Version {
  Id id = 0;
  double error = 0;
};

// The first is the value itself.
std::vector<Version> VersionsOf(Formula& f, Id id) {
  std::vector<Version> versions = {{id}};
  while (std::ssize(versions) < kMostDepth && f.Look(id).reader != 0) {
    const Format& format = FormatOf(f.Look(id).dtype);
    id = f.Look(id).operands[0];
    // To round it again changes nothing, so the errors don't add up.
    versions.push_back({id, format.unit * f.Hull(id).Magnitude() + format.tiny});
  }
  return versions;
}

// The least error of any versions of the two for which `holds`.
template <typename Holds>
std::optional<double> ErrorWhere(Formula& f, Id a, Id b, const Holds& holds) {
  for (const Version& first : VersionsOf(f, a)) {
    for (const Version& second : VersionsOf(f, b)) {
      if (holds(first.id, second.id)) return RoundUp(first.error + second.error, DType::kFloat32);
    }
  }
  return std::nullopt;
}

// An element is a part of its own mean, so it lies nearer to that than to the other elements.
std::optional<Interval> BoundDeviation(Formula& f, Id x, Id mean, DType dtype) {
  const Interval each = f.Hull(x);
  if (!each.IsFinite() || !each.HasNumbers() || !f.Hull(mean).IsFinite()) return std::nullopt;
  const Scaled scaled = Unscale(f, mean);
  const auto axes = AxesOfReduction(f, scaled.core, x, Reduction::kSum);
  if (!axes || scaled.factor > 1 || KindOf(f.Look(scaled.core).dtype) != DTypeKind::kFloat)
    return std::nullopt;
  // A fixed factor makes no mean of an open number of elements.
  if (std::ranges::any_of(*axes, [&](int axis) { return !f.frame()[axis].IsFixed(); }))
    return std::nullopt;
  const double count = CountAlong(f, *axes);
  const double own = 1 - scaled.factor;
  const double others = scaled.factor * (count - 1);
  const double relative =
      (1 + RoundingError(count, f.Look(scaled.core).dtype)) * (1 + scaled.error) - 1 + 0x1p-48;
  const double error =
      relative * std::max(scaled.factor * count, 1.0) * each.Magnitude() + scaled.underflow;
  const Interval bound{RoundDown(own * each.lo - others * each.hi - error, dtype),
                       RoundUp(own * each.hi - others * each.lo + error, dtype)};
  if (!std::isfinite(bound.lo) || !std::isfinite(bound.hi)) return std::nullopt;
  return bound;
}

// NOLINTBEGIN(misc-no-recursion): both count their depth.
bool OutdoesWithin(Formula& f, Id top, Id x, Reduction reduction, int depth) {
  if (f.Same(top, x) || AxesOfReduction(f, top, x, reduction)) return true;
  const Vertex& vertex = f.Look(top);
  if (f.ReduceTheSame(top, x)) {
    return vertex.sight.root->reduction == reduction &&
           f.Look(x).sight.root->reduction ==
               (reduction == Reduction::kMax ? Reduction::kMin : Reduction::kMax);
  }
  return depth > 0 && vertex.Is(reduction == Reduction::kMax ? Op::kMax : Op::kMin) &&
         (OutdoesWithin(f, vertex.operands[0], x, reduction, depth - 1) ||
          OutdoesWithin(f, vertex.operands[1], x, reduction, depth - 1));
}

// What `id` is where a row's best element stands, if it is made of that row's distance to it.
std::optional<Interval> AtBest(Formula& f, Id id, const ops::Axes& axes, int depth) {
  if (const auto sides = AsDifference(f, id)) {
    for (const auto& [x, best] : {*sides, std::pair(sides->second, sides->first)}) {
      for (const Reduction reduction : {Reduction::kMax, Reduction::kMin}) {
        const std::optional<double> error = ErrorWhere(f, best, x, [&](Id top, Id each) {
          const auto row = AxesOfReduction(f, top, each, reduction);
          return row && std::ranges::includes(axes, *row);
        });
        if (!error) continue;
        // An infinite best element is at no distance of 0 from itself.
        return Interval{
            .lo = 0 - *error, .hi = *error, .nan = !f.Hull(x).IsFinite() && f.Hull(id).nan};
      }
    }
  }
  const Vertex& vertex = f.Look(id);
  if (depth == 0) return std::nullopt;
  // Only one operand is followed, since two rows may have their best in different places.
  for (int followed = 0; followed < vertex.arity; ++followed) {
    const std::optional<Interval> there = AtBest(f, vertex.operands[followed], axes, depth - 1);
    if (!there) continue;
    std::array<Interval, 3> operands;
    for (int i = 0; i < vertex.arity; ++i)
      operands[i] = i == followed ? *there : f.Hull(vertex.operands[i]);
    return Perform(vertex, operands, false);
  }
  return std::nullopt;
}
// NOLINTEND(misc-no-recursion)

// Whether it compares something that is the same all along `axis` with constants that all differ.
bool IsOneHot(Formula& f, Id id, int axis) {
  if (!f.Look(id).Is(Op::kCast)) return false;
  const Vertex& equal = f.Look(f.Look(id).operands[0]);
  if (!equal.Is(Op::kEqual)) return false;
  for (const int side : {0, 1}) {
    const Vertex& index = f[equal.operands[side]];
    const Vertex& places = f[equal.operands[1 - side]];
    if (!index.IsLeaf() || index.sight.axes[axis].axis >= 0 ||
        !places.IsLeafOf(Primitive::Kind::kConstant) || places.sight.axes[axis].axis < 0)
      continue;
    Tensor list = places.sight.root->tensor;
    for (int other = 0; other < std::ssize(list.shape); ++other) {
      if (other == places.sight.axes[axis].axis || list.shape[other] == 1) continue;
      if (list.strides[other] != 0) return false;
      list.shape[other] = 1;
    }
    std::vector<double> values = ops::Constant(list).Reals();
    std::erase_if(values, [](double value) { return std::isnan(value); });
    std::ranges::sort(values);
    return std::ranges::adjacent_find(values) == values.end();
  }
  return false;
}

std::optional<Interval> TotalOfShares(Formula& f, Id part, const Scaled& inner, const Scaled& whole,
                                      const Scaled& outer, const ops::Axes& axes) {
  const auto row = AxesOfReduction(f, whole.core, part, Reduction::kSum);
  if (!row || !std::ranges::includes(*row, axes) || f.Hull(part).Least() < 0) return std::nullopt;
  const Interval sum = f.Hull(whole.core);
  const DType dtype = f.Look(whole.core).dtype;
  if (sum.above || sum.lo <= 0 || KindOf(dtype) != DTypeKind::kFloat) return std::nullopt;
  const double count = CountAlong(f, *row);
  const Format& format = FormatOf(dtype);
  const double factor = outer.factor * inner.factor / whole.factor;
  const double relative = RoundingError(count, dtype) + inner.error + whole.error + outer.error +
                          whole.underflow / (sum.lo * whole.factor) +
                          (inner.underflow / inner.factor + format.tiny) * sum.hi * whole.factor +
                          8 * format.unit;
  // Twice the sum of the errors covers their products while it is this small.
  if (!(relative < 0.25)) return std::nullopt;
  const double error =
      2 * relative * factor + count * (outer.underflow + 2 * format.tiny * outer.factor);
  return Interval{*row == axes ? std::max(factor - error, 0.0) : 0, factor + error};
}

}  // namespace

std::optional<std::pair<Id, Id>> AsDifference(Formula& f, Id id) {
  const Vertex& vertex = f.Look(id);
  if (KindOf(vertex.dtype) != DTypeKind::kFloat) return std::nullopt;
  if (vertex.Is(Op::kSub)) return std::pair(vertex.operands[0], vertex.operands[1]);
  for (int side = 0; side < 2 && vertex.Is(Op::kAdd); ++side) {
    const Vertex& term = f.Look(vertex.operands[side]);
    const Id other = vertex.operands[1 - side];
    if (term.Is(Op::kNeg)) return std::pair(other, term.operands[0]);
    for (int i = 0; i < 2 && term.Is(Op::kMul); ++i) {
      if (f.Hull(term.operands[i]) == Point(-1)) return std::pair(other, term.operands[1 - i]);
    }
  }
  return std::nullopt;
}

bool Outdoes(Formula& f, Id top, Id x, Reduction reduction) {
  return OutdoesWithin(f, top, x, reduction, 3);
}

std::optional<Interval> BoundDifference(Formula& f, Id id) {
  const auto sides = AsDifference(f, id);
  if (!sides) return std::nullopt;
  const auto [a, b] = *sides;
  const DType dtype = f[id].dtype;
  const double most = FormatOf(dtype).most;
  const auto is_no_more = [&](Id low, Id high) {
    return Outdoes(f, high, low, Reduction::kMax) || Outdoes(f, low, high, Reduction::kMin);
  };
  if (const std::optional<double> error = ErrorWhere(f, a, b, is_no_more))
    return Interval{.lo = -most, .hi = *error, .below = true, .nan = true};
  if (const std::optional<double> error = ErrorWhere(f, b, a, is_no_more))
    return Interval{.lo = 0 - *error, .hi = most, .above = true, .nan = true};
  if (const auto bound = BoundDeviation(f, a, b, dtype)) return bound;
  if (const auto bound = BoundDeviation(f, b, a, dtype)) return Interval{-bound->hi, -bound->lo};
  return std::nullopt;
}

std::optional<double> ReachedAlong(Formula& f, Id element, const ops::Axes& axes) {
  const std::optional<Interval> there = AtBest(f, element, axes, kMostDepth / 2 + 1);
  if (!there || there->below || !there->HasNumbers()) return std::nullopt;
  return there->lo;
}

std::optional<Interval> TotalAlong(Formula& f, Id element, const ops::Axes& axes) {
  const Interval each = f.Hull(element);
  if (each.Least() < 0 || each.above) return std::nullopt;
  const Scaled outer = Unscale(f, element);
  if (axes.size() == 1 && IsOneHot(f, outer.core, axes[0]))
    return Interval{0, outer.factor * (1 + outer.error) + outer.underflow};
  const Vertex& vertex = f.Look(outer.core);
  const auto total = [&](Id part, const Scaled& inner, Id divisor) -> std::optional<Interval> {
    if (f.Hull(divisor).above) return std::nullopt;
    return TotalOfShares(f, part, inner, Unscale(f, divisor), outer, axes);
  };
  if (vertex.Is(Op::kDiv)) return total(vertex.operands[0], {}, vertex.operands[1]);
  for (int side = 0; side < 2 && vertex.Is(Op::kMul); ++side) {
    const Scaled inner = Unscale(f, vertex.operands[side]);
    const Vertex& inverse = f.Look(inner.core);
    if (inverse.Is(Op::kDiv) && f.Hull(inverse.operands[0]) == Point(1))
      return total(vertex.operands[1 - side], inner, inverse.operands[1]);
  }
  return std::nullopt;
}

}  // namespace einloom::ranges
