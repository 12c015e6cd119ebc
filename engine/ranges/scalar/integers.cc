// Integer operations and casts. Ends are worked out exactly in 128 bits, and a result that may wrap
// is the type's whole range.
#include <bit>
#include <cmath>

#include "engine/ranges/scalar/operations.h"

namespace einloom::ranges::scalar {
namespace {

using Wide = __int128;

constexpr Wide kBeyondAll = Wide{1} << 100;

struct Span {
  Wide lo = kBeyondAll;
  Wide hi = -kBeyondAll;

  bool IsEmpty() const { return lo > hi; }
  bool IsPoint() const { return lo == hi; }
  bool Holds(Wide x) const { return lo <= x && x <= hi; }
  Wide Magnitude() const { return std::max(-lo, hi); }
  Span Within(Wide least, Wide most) const { return {std::max(lo, least), std::min(hi, most)}; }
  void Take(Wide x) { *this = {std::min(lo, x), std::max(hi, x)}; }
};

int WidthOf(DType dtype) { return static_cast<int>(8 * ElementSize(dtype)); }

Span WholeOf(DType dtype) {
  if (dtype == DType::kBool) return {0, 1};
  const Wide count = Wide{1} << WidthOf(dtype);
  return IsSignedInteger(dtype) ? Span{-count / 2, count / 2 - 1} : Span{0, count - 1};
}

// It truncates. Conversions between double and 128 bits are calls, so small numbers avoid them.
Wide ToWide(double x) {
  if (std::abs(x) < 0x1p63) return static_cast<int64_t>(x);
  return static_cast<Wide>(std::clamp(x, -0x1p65, 0x1p65));
}

double AtLeast(Wide x) {
  constexpr auto kExact = static_cast<int64_t>(kExactIntegers);
  if (-kExact <= x && x <= kExact) return static_cast<double>(static_cast<int64_t>(x));
  const auto nearest = static_cast<double>(x);
  return static_cast<Wide>(nearest) < x ? std::nextafter(nearest, kInfinity) : nearest;
}

Span Saturate(double lo, double hi, DType dtype) {
  const Span whole = WholeOf(dtype);
  return {std::clamp(ToWide(lo), whole.lo, whole.hi), std::clamp(ToWide(hi), whole.lo, whole.hi)};
}

Span SpanOf(const Interval& x, DType dtype) { return Saturate(x.lo, x.hi, dtype); }

Interval IntervalOf(const Span& x, DType dtype) {
  const Span whole = WholeOf(dtype);
  if (x.lo < whole.lo || x.hi > whole.hi) return AnyNumber(dtype);
  return {0 - AtLeast(-x.lo), AtLeast(x.hi)};
}

// Adds what an operation that is monotone in each operand gives.
template <typename F>
Span Corners(const Span& a, const Span& b, F operation, Span result = {}) {
  if (b.IsEmpty()) return result;
  for (const Wide x : {a.lo, a.hi}) {
    for (const Wide y : {b.lo, b.hi}) result.Take(operation(x, y));
  }
  return result;
}

Wide Times(Wide x, Wide y) {
  Wide product = 0;
  if (__builtin_mul_overflow(x, y, &product)) return kBeyondAll;
  return std::clamp(product, -kBeyondAll, kBeyondAll);
}

Span Add(const Span& a, const Span& b) { return {a.lo + b.lo, a.hi + b.hi}; }
Span Minus(const Span& x) { return {-x.hi, -x.lo}; }
Span Invert(const Span& x) { return {~x.hi, ~x.lo}; }
Span Size(const Span& x) { return {std::max({Wide{0}, x.lo, -x.hi}), x.Magnitude()}; }

Span Divide(const Span& a, const Span& b) {
  const auto divide = [](Wide x, Wide y) { return x / y; };
  Span quotient = Corners(a, b.Within(b.lo, -1), divide, Corners(a, b.Within(1, b.hi), divide));
  if (b.Holds(0)) quotient.Take(0);
  return quotient;
}

Span Remainder(const Span& a, const Span& b) {
  const Span divisor = Size(b);
  if (a.Magnitude() < divisor.lo) return a;
  if (divisor.hi == 0) return {0, 0};
  if (divisor.IsPoint() && a.lo / divisor.lo == a.hi / divisor.lo)
    return {a.lo % divisor.lo, a.hi % divisor.lo};
  const Wide limit = divisor.hi - 1;
  return {std::clamp(a.lo, -limit, Wide{0}), std::clamp(a.hi, Wide{0}, limit)};
}

// The low bits in which the numbers may differ from their sign.
Wide MaskOf(const Span& a, const Span& b) {
  const auto largest = static_cast<uint64_t>(std::max({a.hi, b.hi, ~a.lo, ~b.lo}));
  return (Wide{1} << std::bit_width(largest)) - 1;
}

Span And(const Span& a, const Span& b) {
  if (a.IsPoint() && b.IsPoint()) return {a.lo & b.lo, a.lo & b.lo};
  if (a.lo >= 0 && b.lo >= 0) return {0, std::min(a.hi, b.hi)};
  if (a.lo >= 0 || b.lo >= 0) return {0, a.lo >= 0 ? a.hi : b.hi};
  return {~MaskOf(a, b), a.hi < 0 && b.hi < 0 ? std::min(a.hi, b.hi) : std::max(a.hi, b.hi)};
}

Span Xor(const Span& a, const Span& b) {
  if (a.IsPoint() && b.IsPoint()) return {a.lo ^ b.lo, a.lo ^ b.lo};
  const Wide mask = MaskOf(a, b);
  return {a.lo >= 0 && b.lo >= 0 ? 0 : ~mask, mask};
}

// A count that is negative, or the width or more, shifts every bit out.
Span Shift(bool left, const Span& a, const Span& counts, int width) {
  Span result = Corners(a, counts.Within(0, width - 1), [left](Wide x, Wide count) {
    return left ? Times(x, Wide{1} << count) : x >> count;
  });
  if (counts.lo < 0 || counts.hi >= width) {
    for (const Wide x : {a.lo, a.hi}) result.Take(!left && x < 0 ? -1 : 0);
  }
  return result;
}

Span Evaluate(Op op, DType dtype, std::span<const Interval> operands) {
  const Span a = SpanOf(operands[0], dtype);
  const Span b = operands.size() > 1 ? SpanOf(operands[1], dtype) : a;
  // clang-format off
  switch (op) {
    case Op::kAdd: return Add(a, b);
    case Op::kSub: return Add(a, Minus(b));
    case Op::kMul: return Corners(a, b, Times);
    case Op::kFma: return Add(Corners(a, b, Times), SpanOf(operands[2], dtype));
    case Op::kDiv: return Divide(a, b);
    case Op::kRem: return Remainder(a, b);
    case Op::kAnd: return And(a, b);
    case Op::kOr: return Invert(And(Invert(a), Invert(b)));
    case Op::kXor: return Xor(a, b);
    case Op::kShiftLeft: return Shift(true, a, b, WidthOf(dtype));
    case Op::kShiftRight: return Shift(false, a, b, WidthOf(dtype));
    case Op::kNeg: return Minus(a);
    case Op::kAbs: return Size(a);
    case Op::kNot: {
      const Wide ones = IsSignedInteger(dtype) ? -1 : WholeOf(dtype).hi;
      return Add({ones, ones}, Minus(a));
    }
    default: return WholeOf(dtype);
  }
  // clang-format on
}

int FractionBitsOf(DType dtype) { return -std::ilogb(FormatOf(dtype).unit) - 1; }

// The bits of a float that is not negative, which rise with it. Those of the infinity come next.
Wide BitsOfFloat(double x, DType dtype) {
  const Format& format = FormatOf(dtype);
  if (x == kInfinity) return BitsOfFloat(format.most, dtype) + 1;
  const int fraction = FractionBitsOf(dtype);
  const int exponent = std::ilogb(std::max(x, format.normal));
  return (Wide{exponent - std::ilogb(format.normal)} << fraction) +
         ToWide(std::ldexp(x, fraction - exponent));
}

double FloatOfBits(Wide bits, DType dtype) {
  const int fraction = FractionBitsOf(dtype);
  const Wide binades = std::max((bits >> fraction) - 1, Wide{0});
  return std::ldexp(static_cast<double>(bits - (binades << fraction)),
                    static_cast<int>(binades) + std::ilogb(FormatOf(dtype).tiny));
}

}  // namespace

Interval OnIntegers(Op op, DType dtype, std::span<const Interval> operands) {
  return IntervalOf(Evaluate(op, dtype, operands), dtype);
}

Interval Convert(const Interval& x, DType from, DType to) {
  if (to == DType::kBool)
    return {Holds(x, 0) ? 0.0 : 1.0, x.Magnitude() > 0 || !x.IsFinite() ? 1.0 : 0.0};
  Interval result;
  if (IsFloat(to)) {
    if (x.HasNumbers()) result = FromEnds(RoundNearest(x.lo, to), RoundNearest(x.hi, to), to);
    return Join(result, {.below = x.below, .above = x.above, .nan = x.nan});
  }
  if (!IsFloat(from)) return IntervalOf(SpanOf(x, from), to);
  if (IsOrdered(x)) result = IntervalOf(Saturate(x.Least(), x.Greatest(), to), to);
  if (x.nan) Include(result, 0);
  return result;
}

Interval Reinterpret(const Interval& x, DType from, DType to) {
  if (from == to) return x;
  if (!IsFloat(from) && !IsFloat(to)) return IntervalOf(SpanOf(x, from), to);
  if (!IsFloat(from)) {
    const Span bits = SpanOf(x, from);
    if (bits.lo < 0 || bits.hi >= BitsOfFloat(kInfinity, to)) return Anything(to);
    return {FloatOfBits(bits.lo, to), FloatOfBits(bits.hi, to)};
  }
  // A zero may have its sign bit set.
  if (IsFloat(to) || x.nan || x.Least() <= 0) return Anything(to);
  return IntervalOf({BitsOfFloat(x.Least(), from), BitsOfFloat(x.Greatest(), from)}, to);
}

}  // namespace einloom::ranges::scalar
