#include "engine/ranges/terms/quotients.h"

#include <algorithm>
#include <cmath>

#include "engine/ranges/terms/shifts.h"

namespace einloom::ranges {
namespace {

using Id = Formula::Id;
using Vertex = Formula::Vertex;

// The operations that one search may look at.
constexpr int kMostVisits = 200;
// In multiples of Format::unit. It has room for a quotient that is computed with a reciprocal, and
// for the arithmetic here.
constexpr double kRounding = 4;

// Of a value and the dividend d: it is NaN, or at least c |d|^p wherever |d| >= t.
struct Cover {
  double c = 1;
  double p = 1;
  double t = 0;
};

// Of a value v and the dividend d: |v| |d|^p is within the radius.
struct Inverse {
  Radius radius;
  double p = 1;
};

bool IsFloat(const Vertex& vertex) {
  return KindOf(vertex.dtype) == DTypeKind::kFloat && KindOf(vertex.from) == DTypeKind::kFloat;
}

bool IsBounded(const Interval& x) { return x.HasNumbers() && !x.below && !x.above; }

// Rounding is relative only among the normal numbers.
Cover Rounded(Cover cover, DType dtype, double roundings = kRounding) {
  const Format& format = FormatOf(dtype);
  cover.c *= 1 - roundings * format.unit;
  cover.t =
      std::max(cover.t, 2 * std::pow(format.normal, 1 / cover.p) / std::pow(cover.c, 1 / cover.p));
  return cover;
}

// NOLINTBEGIN(misc-no-recursion): `visits_` limits it.
class Search {
 public:
  explicit Search(Formula& formula) : f_(formula) {}

  std::optional<Radius> OfProduct(const Vertex& vertex) {
    std::optional<Radius> radius;
    if (vertex.Is(Op::kDiv)) {
      const Id divisor = vertex.operands[1];
      radius = OverDividends(vertex.operands[0], 1 / std::max(f_.Hull(divisor).Least(), 0.0), 2,
                             [&] { return Reciprocal(divisor); });
    }
    for (int side = 0; side < 2 && vertex.Is(Op::kMul) && !radius; ++side) {
      const Id other = vertex.operands[1 - side];
      radius = OverDividends(vertex.operands[side], f_.Hull(other).Magnitude(), 2,
                             [&] { return InverseOf(other); });
    }
    // A quotient of at most 1 rounds to at most 1.
    if (radius && (radius->scale != 1 || !radius->factors.empty() || radius->slack != 0))
      Round(*radius, vertex.dtype, 1);
    return radius;
  }

  // x * s + (shift - mean * s), which is how TensorFlow writes (x - mean) * s + shift.
  std::optional<Radius> OfSpreadProduct(Id first, Id second) {
    const auto sides = AsDifference(f_, second);
    if (!sides || !f_.Look(first).Is(Op::kMul) || !f_.Look(sides->second).Is(Op::kMul))
      return std::nullopt;
    const Vertex& scaled = f_.Look(first);
    const Vertex& offset = f_.Look(sides->second);
    if (offset.dtype != scaled.dtype || f_.Look(second).dtype != scaled.dtype) return std::nullopt;
    if (!IsBounded(f_.Hull(first)) || !IsBounded(f_.Hull(second))) return std::nullopt;
    for (const auto& [i, k] : {std::pair(1, 1), {0, 1}, {1, 0}, {0, 0}}) {
      if (!f_.Same(scaled.operands[i], offset.operands[k])) continue;
      dividend_ = f_.Add({Operation::Kind::kApply,
                          Op::kSub,
                          scaled.dtype,
                          scaled.dtype,
                          2,
                          {scaled.operands[1 - i], offset.operands[1 - k]}});
      if (!IsBounded(f_.Hull(dividend_))) continue;
      std::optional<Inverse> inverse = InverseOf(scaled.operands[i]);
      if (!inverse || inverse->p != 1) continue;
      Radius& radius = inverse->radius;
      Round(radius, scaled.dtype, 2);
      // The two products cancel, but their errors don't.
      radius.slack += kRounding * FormatOf(scaled.dtype).unit *
                      (f_.Hull(first).Magnitude() + f_.Hull(sides->second).Magnitude() +
                       f_.Hull(second).Magnitude());
      radius.centre = sides->first;
      return radius;
    }
    return std::nullopt;
  }

 private:
  // `weight` is the most that an error by underflow is multiplied by.
  static void Round(Radius& radius, DType dtype, double weight) {
    const Format& format = FormatOf(dtype);
    radius.scale *= 1 + kRounding * format.unit;
    radius.slack = radius.slack * (1 + kRounding * format.unit) + format.tiny * weight;
  }

  bool Multiply(Radius& radius, Id factor) {
    const Interval hull = f_.Hull(factor);
    radius.factors.push_back(factor);
    radius.slack *= hull.Magnitude();
    return IsBounded(hull);
  }

  // Tries `id` as the dividend, and then its own factors. It is multiplied by `weight` at most.
  template <typename Find>
  std::optional<Radius> OverDividends(Id id, double weight, int depth, const Find& find) {
    if (!IsBounded(f_.Hull(id))) return std::nullopt;
    dividend_ = id;
    if (const std::optional<Inverse> inverse = find(); inverse && inverse->p == 1)
      return inverse->radius;
    const Vertex& vertex = f_.Look(id);
    if (depth == 0 || !IsFloat(vertex) || !(vertex.Is(Op::kMul) || vertex.Is(Op::kCast)) ||
        !std::isfinite(weight))
      return std::nullopt;
    for (int side = 0; side < vertex.arity; ++side) {
      const Id other = vertex.operands[1 - side];
      std::optional<Radius> radius = OverDividends(vertex.operands[side], weight, depth - 1, find);
      if (!radius || (vertex.arity == 2 && !Multiply(*radius, other))) continue;
      Round(*radius, vertex.dtype, weight);
      return radius;
    }
    return std::nullopt;
  }

  // For the exact 1 / divisor.
  std::optional<Inverse> Reciprocal(Id divisor) {
    const double least = f_.Hull(divisor).Least();
    if (least < 0) return std::nullopt;
    const std::optional<Cover> cover = CoverOf(divisor);
    if (!cover || !(cover->c > 0) || (cover->t > 0 && least == 0)) return std::nullopt;
    const double small = cover->t > 0 ? std::pow(cover->t, cover->p) / least : 0;
    return Inverse{{std::max(1 / cover->c, small)}, cover->p};
  }

  std::optional<Inverse> InverseOf(Id id) {
    if (++visits_ > kMostVisits || !IsBounded(f_.Hull(id))) return std::nullopt;
    const Vertex& vertex = f_.Look(id);
    if (!IsFloat(vertex)) return std::nullopt;
    auto [a, b, unused] = vertex.operands;
    std::optional<Inverse> inverse;
    if (vertex.Is(Op::kDiv) || vertex.Is(Op::kMul)) {
      inverse = vertex.Is(Op::kDiv) ? Reciprocal(b) : InverseOf(b);
      if (!inverse && vertex.Is(Op::kMul)) {
        std::swap(a, b);
        inverse = InverseOf(b);
      }
      if (inverse && !Multiply(inverse->radius, a)) return std::nullopt;
    } else if (vertex.Is(Op::kCast) || vertex.Is(Op::kNeg)) {
      inverse = InverseOf(a);
    } else if (vertex.IsRelativeError()) {
      inverse = InverseOf(a);
      if (!inverse) return std::nullopt;
      inverse->radius.scale *= 1 + vertex.leeway.relative;
      inverse->radius.slack *= 1 + vertex.leeway.relative;
    } else if (vertex.Is(Op::kSqrt)) {
      inverse = InverseOf(a);
      if (!inverse) return std::nullopt;
      double whole = inverse->radius.scale;
      for (const Id factor : inverse->radius.factors) whole *= f_.Hull(factor).Magnitude();
      inverse = Inverse{{std::sqrt(whole + inverse->radius.slack)}, inverse->p / 2};
    }
    if (inverse)
      Round(inverse->radius, vertex.dtype, std::pow(f_.Hull(dividend_).Magnitude(), inverse->p));
    return inverse;
  }

  bool IsNonNegative(Id id) { return f_.Hull(id).Least() >= 0; }

  std::optional<Cover> CoverOfMagnitude(Id id) {
    return f_.Same(id, dividend_) ? Cover() : CoverOf(id);
  }

  std::optional<Cover> CoverOf(Id id) {
    if (++visits_ > kMostVisits) return std::nullopt;
    if (f_.Same(id, dividend_) && IsNonNegative(dividend_)) return Cover();
    const Vertex& vertex = f_.Look(id);
    if (!IsFloat(vertex)) return std::nullopt;
    if (vertex.IsLeaf()) return CoverOfReduction(f_.Resolve(id));
    if (vertex.IsRelativeError()) {
      return Raised(CoverOf(vertex.operands[0]), 1, vertex.dtype,
                    kRounding + vertex.leeway.relative / FormatOf(vertex.dtype).unit);
    }
    if (vertex.kind != Operation::Kind::kApply) return std::nullopt;
    const auto [a, b, c] = vertex.operands;
    switch (vertex.op) {
      case Op::kAbs:
        return CoverOfMagnitude(a);
      case Op::kSelect:
        return f_.Hull(b) == Point(kInfinity) ? CoverOf(c) : std::nullopt;
      case Op::kAdd:
      case Op::kMax:
        // Rounding is monotone, so adding what is not negative loses nothing.
        for (const auto& [part, other] : {std::pair(a, b), {b, a}}) {
          if (vertex.op == Op::kAdd && !IsNonNegative(other)) continue;
          if (const std::optional<Cover> cover = CoverOf(part)) return cover;
        }
        return std::nullopt;
      case Op::kSub:
        return CoverOfSpan(vertex);
      case Op::kMul:
      case Op::kDiv:
        return CoverOfProduct(vertex);
      case Op::kCast:
        return Raised(CoverOf(a), 1, vertex.dtype, 1.01);
      case Op::kSqrt:
        return Raised(CoverOf(a), 0.5, vertex.dtype, kRounding);
      case Op::kPow:
        if (!f_.Hull(b).IsPoint() || f_.Hull(b).lo <= 0) return std::nullopt;
        return Raised(CoverOf(a), f_.Hull(b).lo, vertex.dtype, 2 * kFunctionError);
      default:
        return std::nullopt;
    }
  }

  static std::optional<Cover> Raised(const std::optional<Cover>& cover, double power, DType dtype,
                                     double roundings) {
    if (!cover) return std::nullopt;
    return Rounded({std::pow(cover->c, power), cover->p * power, cover->t}, dtype, roundings);
  }

  std::optional<Cover> CoverOfProduct(const Vertex& vertex) {
    const auto [a, b, unused] = vertex.operands;
    if (vertex.op == Op::kMul && f_.Same(a, b))
      return Raised(CoverOfMagnitude(a), 2, vertex.dtype, kRounding);
    for (int side = 0; side < (vertex.op == Op::kMul ? 2 : 1); ++side) {
      const Interval other = f_.Hull(vertex.operands[1 - side]);
      if (!IsBounded(other) || other.lo <= 0) continue;
      if (std::optional<Cover> cover = CoverOf(vertex.operands[side])) {
        cover->c *= vertex.op == Op::kMul ? other.lo : 1 / other.hi;
        return Rounded(*cover, vertex.dtype);
      }
    }
    return std::nullopt;
  }

  // max(x) - m is at least x - m.
  std::optional<Cover> CoverOfSpan(const Vertex& vertex) {
    const Vertex& dividend = f_.Look(dividend_);
    const bool covers = dividend.Is(Op::kSub) && dividend.dtype == vertex.dtype &&
                        IsNonNegative(dividend_) &&
                        f_.Same(vertex.operands[1], dividend.operands[1]) &&
                        Outdoes(f_, vertex.operands[0], dividend.operands[0], ops::Reduction::kMax);
    return covers ? std::optional(Cover()) : std::nullopt;
  }

  // In any order, a sum of terms that are not negative is at least each of them.
  std::optional<Cover> CoverOfReduction(Id id) {
    const ops::Reduction reduction = f_[id].sight.root->reduction;
    for (const Formula::Member& member : f_.MembersOf(id)) {
      if (reduction != ops::Reduction::kMax &&
          (reduction != ops::Reduction::kSum || !IsNonNegative(member.element)))
        continue;
      if (const std::optional<Cover> cover = CoverOf(member.element)) return cover;
    }
    return std::nullopt;
  }

  Formula& f_;
  Id dividend_ = 0;
  int visits_ = 0;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

std::optional<Radius> BoundQuotient(Formula& formula, Formula::Id id) {
  const Vertex& vertex = formula[id];
  if (!IsFloat(vertex)) return std::nullopt;
  if (!vertex.Is(Op::kAdd)) return Search(formula).OfProduct(vertex);
  for (const int side : {0, 1}) {
    if (auto radius =
            Search(formula).OfSpreadProduct(vertex.operands[side], vertex.operands[1 - side]))
      return radius;
  }
  return std::nullopt;
}

}  // namespace einloom::ranges
