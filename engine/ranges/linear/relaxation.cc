#include "engine/ranges/linear/relaxation.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace einloom::ranges::linear {
namespace {

using Kind = Operation::Kind;

// Room for the few roundings in double that make a plane, relative to the size of its terms, and
// for their underflows, which an operand of any magnitude may multiply.
constexpr double kSlack = 0x1p-48;
constexpr double kUnderflow = 0x1p-500;
// The lines around a curve are looser than need be by about one part in so many of its rise.
constexpr int kPieces = 32;

Planes Flipped(const Planes& planes) { return {planes.down, planes.up}; }

double Middle(const Interval& x) { return x.lo / 2 + x.hi / 2; }

bool IsNumbers(const Interval& x) { return x.IsFinite() && x.HasNumbers(); }

// `range_of` gives those of the earlier operations.
template <typename RangeOf>
Interval RangeOfOperation(const Operation& operation, std::span<const Interval> operands,
                          const RangeOf& range_of) {
  if (operation.kind == Kind::kInput) return operands[operation.operands[0]];
  if (operation.kind == Kind::kLiteral) return operation.literal;
  std::array<Interval, 3> own;
  for (int i = 0; i < operation.arity; ++i) own[i] = range_of(operation.operands[i]);
  return Perform(operation, own,
                 operation.arity > 1 && operation.operands[0] == operation.operands[1]);
}

Interval RangeOfCode(const MapCode& code, std::span<const Interval> operands) {
  std::vector<Interval> ranges;
  ranges.reserve(code.operations.size());
  for (const Operation& operation : code.operations)
    ranges.push_back(RangeOfOperation(operation, operands, [&](int at) { return ranges[at]; }));
  return ranges[code.result];
}

// One rounding to a value in `range`. A narrow type may be reached by way of float32.
double RoundingOf(const Interval& range, DType dtype) {
  const Format& format = FormatOf(dtype);
  return (1 + 0x1p-10) * format.unit * range.Magnitude() + format.tiny;
}

// How far its result, which lies in `range`, may be from that in real numbers.
double ErrorOf(const Operation& operation, const Interval& range) {
  if (operation.kind == Kind::kLoosen) {
    // It takes in the range of its operand.
    const Leeway& leeway = operation.leeway;
    return leeway.relative * range.Magnitude() + leeway.absolute +
           2 * RoundingOf(range, operation.dtype);
  }
  // It may multiply by a rounded reciprocal.
  if (operation.Is(Op::kDiv)) return 3 * RoundingOf(range, operation.dtype);
  const bool rounds = operation.Is(Op::kAdd) || operation.Is(Op::kSub) || operation.Is(Op::kMul) ||
                      operation.Is(Op::kCast);
  return rounds ? RoundingOf(range, operation.dtype) : 0;
}

// One reader may see a float16 rounded and another not, and so too a product that is fused.
double ErrorOfReading(const Operand& operand, const Interval& range) {
  const DType dtype = operand.term.dtype();
  return operand.doubt.Of(range) +
         RoundingOf(range, dtype == DType::kFloat16 ? dtype : WorkingType(dtype));
}

}  // namespace

Planes Level(const Interval& x) {
  if (x.nan || x.IsEmpty()) return {{.offset = kInfinity}, {.offset = kInfinity}};
  return {{.offset = x.Greatest()}, {.offset = -x.Least()}};
}

int64_t Relaxation::TakeExtraWork() { return std::exchange(extra_work_, 0); }

// The sum of the magnitudes of its terms.
double Relaxation::SizeOf(const Plane& plane) const {
  double size = std::abs(plane.offset);
  for (size_t i = 0; i < box_.size(); ++i)
    size += (std::abs(plane.slopes[i]) + kUnderflow) * box_[i].Magnitude();
  return size + kUnderflow;
}

double Relaxation::Top(const Plane& plane) const {
  double top = plane.offset + kSlack * SizeOf(plane);
  for (size_t i = 0; i < box_.size(); ++i)
    top += std::max(plane.slopes[i] * box_[i].lo, plane.slopes[i] * box_[i].hi);
  return top;
}

// At least a * first + b * second + offset, where a and b are not negative.
Plane Relaxation::Mix(double a, const Plane& first, double b, const Plane& second,
                      double offset) const {
  Plane mix;
  for (size_t i = 0; i < box_.size(); ++i)
    mix.slopes[i] = a * first.slopes[i] + b * second.slopes[i];
  const double size = a * SizeOf(first) + b * SizeOf(second) + std::abs(offset) + SizeOf({});
  mix.offset = a * first.offset + b * second.offset + offset + kSlack * size;
  return mix;
}

Planes Relaxation::Widened(const Planes& planes, double error) const {
  if (error == 0) return planes;
  return {Mix(1, planes.up, 0, {}, error), Mix(1, planes.down, 0, {}, error)};
}

Planes Relaxation::Plus(const Planes& a, const Planes& b) const {
  return {Mix(1, a.up, 1, b.up, 0), Mix(1, a.down, 1, b.down, 0)};
}

Planes Relaxation::Times(const Value& x, const Interval& factor) const {
  const double middle = Middle(factor);
  const double error = std::max(factor.hi - middle, middle - factor.lo) * x.range.Magnitude();
  const Planes from = middle < 0 ? Flipped(x.planes) : x.planes;
  return {Mix(std::abs(middle), from.up, 0, {}, error),
          Mix(std::abs(middle), from.down, 0, {}, error)};
}

// It is b + Relu(a - b). Above that lies the chord, and below it the operand that is more often the
// greater.
Planes Relaxation::Greatest(const Value& a, const Value& b) const {
  if (a.range.Least() >= b.range.Greatest()) return a.planes;
  if (b.range.Least() >= a.range.Greatest()) return b.planes;
  const Planes difference = Plus(a.planes, Flipped(b.planes));
  const double ahead = std::min(Top(difference.up), a.range.Greatest() - b.range.Least());
  const double behind = std::min(Top(difference.down), b.range.Greatest() - a.range.Least());
  if (behind <= 0) return a.planes;
  if (ahead <= 0) return b.planes;
  // Any share is sound, and with so few digits the rest is exact.
  const double share = std::round(ahead / (ahead + behind) * 0x1p30) * 0x1p-30;
  const double lift = std::max((1 - share) * ahead, share * behind);
  return {Mix(share, a.planes.up, 1 - share, b.planes.up, lift),
          ahead > behind ? a.planes.down : b.planes.down};
}

Relaxation::Value Relaxation::Negated(const Value& x) {
  const Interval& range = x.range;
  return {{-range.hi, -range.lo, range.above, range.below, range.nan}, Flipped(x.planes), x.live};
}

// Where its condition is known, or it is `x < 0 ? k * x : x` for a k of at most 1.
std::optional<Planes> Relaxation::Chosen(const Operation& select) const {
  const auto [condition, yes, no] = select.operands;
  if (const Interval& truth = values_[condition].range; truth.IsPoint())
    return values_[truth.lo != 0 ? yes : no].planes;
  const Operation& test = step_.code.operations[condition];
  if (!test.Is(Op::kLess) || test.operands[0] != no || values_[test.operands[1]].range != Point(0))
    return std::nullopt;
  const Operation& leak = step_.code.operations[yes];
  const auto shrinks = [&, x = no](int side) {
    const Interval& factor = values_[leak.operands[1 - side]].range;
    return leak.operands[side] == x && IsNumbers(factor) && factor.hi <= 1;
  };
  if (values_[yes].range == Point(0) || (leak.Is(Op::kMul) && (shrinks(0) || shrinks(1))))
    return Greatest(values_[yes], values_[no]);
  return std::nullopt;
}

// Before it is rounded. Gives nothing for an operation that is not made of straight pieces.
std::optional<Planes> Relaxation::Exactly(const Operation& operation) const {
  const Value& a = values_[operation.operands[0]];
  const Value& b = values_[operation.operands[operation.arity > 1 ? 1 : 0]];
  if (operation.kind == Kind::kLoosen) return a.planes;
  if (operation.Is(Op::kSelect)) return Chosen(operation);
  if (a.range.nan || b.range.nan) return std::nullopt;
  if (operation.kind == Kind::kBetween) return std::nullopt;
  switch (operation.op) {
    case Op::kCast:
      return a.planes;
    case Op::kNeg:
      return Flipped(a.planes);
    case Op::kAdd:
      return Plus(a.planes, b.planes);
    case Op::kSub:
      return Plus(a.planes, Flipped(b.planes));
    case Op::kMax:
      return Greatest(a, b);
    case Op::kMin:
      return Flipped(Greatest(Negated(a), Negated(b)));
    case Op::kAbs:
      return Greatest(a, Negated(a));
    case Op::kMul:
      if ((a.live && b.live) || !IsNumbers(a.range) || !IsNumbers(b.range)) return std::nullopt;
      return a.live ? Times(a, b.range) : Times(b, a.range);
    case Op::kDiv:
      if (b.live || !IsNumbers(b.range) || (b.range.lo <= 0 && b.range.hi >= 0))
        return std::nullopt;
      return Times(a, {std::nextafter(1 / b.range.hi, -kInfinity),
                       std::nextafter(1 / b.range.lo, kInfinity)});
    default:
      return std::nullopt;
  }
}

// Operation by operation. Gives nothing if the map is a curve of one operand.
std::optional<Planes> Relaxation::Follow(std::span<const Interval> operands) {
  values_.clear();
  size_t slot = 0;  // The code reads its operands once each, and in order.
  for (const Operation& operation : step_.code.operations) {
    const Interval range =
        RangeOfOperation(operation, operands, [&](int at) { return values_[at].range; });
    Value value{range, Level(range)};
    if (operation.kind == Kind::kInput && step_.operands[operation.operands[0]].live) {
      Planes own;
      own.up.slopes[slot] = 1;
      own.down.slopes[slot++] = -1;
      const double error = ErrorOfReading(step_.operands[operation.operands[0]], range);
      value = {range, Widened(own, error), true};
    } else if (KindOf(operation.dtype) == DTypeKind::kFloat &&
               std::ranges::any_of(std::span(operation.operands).first(operation.arity),
                                   [&](int at) { return values_[at].live; })) {
      const std::optional<Planes> exact = IsNumbers(range) ? Exactly(operation) : std::nullopt;
      if (exact) value = {range, Widened(*exact, ErrorOf(operation, range)), true};
      if (!exact && box_.size() == 1) return std::nullopt;
    }
    values_.push_back(value);
  }
  return values_[step_.code.result].planes;
}

// The slope is the chord's. Intervals over short pieces tell how far the curve strays from it.
Planes Relaxation::ByPieces(std::span<const Interval> operands) {
  const size_t live =
      std::ranges::find(step_.operands, true, &Operand::live) - step_.operands.begin();
  const Operand& operand = step_.operands[live];
  const Interval whole = operands[live];
  std::vector<Interval> narrowed(operands.begin(), operands.end());
  std::array<Interval, kPieces> pieces;
  std::array<Interval, kPieces> ranges;
  Interval all;
  for (int i = 0; i < kPieces; ++i) {
    const auto cut = [&](int at) {
      return std::lerp(whole.lo, whole.hi, static_cast<double>(at) / kPieces);
    };
    pieces[i] = {cut(i), cut(i + 1)};
    const double error = ErrorOfReading(operand, pieces[i]);
    narrowed[live] = Meet(whole, {RoundDown(pieces[i].lo - error, operand.term.dtype()),
                                  RoundUp(pieces[i].hi + error, operand.term.dtype())});
    ranges[i] = RangeOfCode(step_.code, narrowed);
    if (!IsNumbers(ranges[i])) return Level(Anything(DType::kFloat64));
    all = Join(all, ranges[i]);
  }
  const double slope = (Middle(ranges.back()) - Middle(ranges.front())) /
                       (Middle(pieces.back()) - Middle(pieces.front()));
  const Planes level = Level(all);
  if (!std::isfinite(slope * whole.Magnitude())) return level;
  Planes lines{{{slope}, -kInfinity}, {{-slope}, -kInfinity}};
  for (int i = 0; i < kPieces; ++i) {
    const auto [least, most] = std::minmax({slope * pieces[i].lo, slope * pieces[i].hi});
    lines.up.offset = std::max(lines.up.offset, ranges[i].hi - least);
    lines.down.offset = std::max(lines.down.offset, most - ranges[i].lo);
  }
  // Of a line and a level, the one that is nearer in the middle leaves the smaller area.
  const auto nearer = [&](const Plane& line, const Plane& flat) {
    return line.slopes[0] * Middle(whole) + line.offset < flat.offset ? Mix(1, line, 0, {}, 0)
                                                                      : flat;
  };
  return {nearer(lines.up, level.up), nearer(lines.down, level.down)};
}

Planes Relaxation::Over(std::span<const Interval> operands) {
  box_.clear();
  for (size_t i = 0; i < operands.size(); ++i) {
    if (step_.operands[i].live) box_.push_back(operands[i]);
  }
  if (const std::optional<Planes> planes = Follow(operands)) return *planes;
  std::vector<double> key;
  for (const Interval& it : operands)
    key.insert(key.end(), {it.lo, it.hi, it.Least(), it.Greatest(), it.nan ? 1.0 : 0.0});
  const auto [curve, is_new] = curves_.try_emplace(std::move(key));
  if (is_new) {
    curve->second = ByPieces(operands);
    extra_work_ += kPieces * std::ssize(step_.code.operations);
  }
  return curve->second;
}

}  // namespace einloom::ranges::linear
