#include "engine/ranges/interval.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <array>
#include <cfloat>
#include <cmath>
#include <random>
#include <vector>

#include "engine/value/fold.h"

namespace einloom::ranges {
namespace {

using value::internal::Datum;
using value::internal::Known;

constexpr DType kFloat = DType::kFloat32;
constexpr DType kDouble = DType::kFloat64;
constexpr std::span kRealTypes(kAllDTypes.data(), 13);

bool IsFloat(DType dtype) { return KindOf(dtype) == DTypeKind::kFloat; }

Datum Fold(Op op, DType result, const std::vector<Datum>& operands) {
  return value::internal::Fold(op, {result}, operands).value_or(Datum{});
}

Datum As(DType dtype, const Datum& x) { return Fold(Op::kCast, dtype, {x}); }

// The least interval that holds it.
Interval Around(const Datum& x) {
  const auto near = value::internal::FromBits<double>(As(kDouble, x).bits);
  if (IsFloat(x.type.dtype)) return Point(near);
  const long double exact = x.type.dtype == DType::kUint64 ? static_cast<long double>(x.bits)
                                                           : static_cast<long double>(x.integer());
  return {near > exact ? std::nextafter(near, -kInfinity) : near,
          near < exact ? std::nextafter(near, kInfinity) : near};
}

std::string Show(const Interval& x) {
  return fmt::format("[{}, {}]{}{}{} causes {}", x.lo, x.hi, x.below ? " -inf" : "",
                     x.above ? " inf" : "", x.nan ? " nan" : "", x.causes);
}

class IntervalTest : public testing::Test {
 protected:
  // Some numbers, and the interval that they span.
  struct Sample {
    std::vector<Datum> numbers;
    Interval bounds;
  };

  int Below(size_t count) { return static_cast<int>(random_() % count); }
  double Unit() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

  Datum AnyDatum(DType dtype) {
    const Format& format = FormatOf(dtype);
    const double sign = Below(3) == 0 ? -1 : 1;
    const std::array special = {0.0,           1.0,         2.0,       0.5,         format.tiny,
                                format.normal, format.most, kInfinity, std::nan("")};
    switch (Below(5)) {
      case 0:
        return As(dtype, Known(sign * special[Below(special.size())]));
      case 1:
        return As(dtype, Known(sign * Below(70)));
      case 2:
        return As(dtype, Known(sign * std::ldexp(Unit(), Below(12) - 3)));
      case 3:
        return As(dtype, Known(sign * (1 + (Below(9) - 4) * format.unit)));
      default:
        if (!IsFloat(dtype)) return As(dtype, Known(static_cast<int64_t>(random_()) >> Below(64)));
        const int least = std::ilogb(format.tiny);
        const int exponent = least + Below(std::ilogb(format.most) - least + 2);
        return As(dtype, Known(sign * std::ldexp(Unit(), exponent)));
    }
  }

  Sample AnySample(DType dtype) {
    Sample sample;
    for (int left = Below(3); left >= 0; --left) {
      sample.numbers.push_back(AnyDatum(dtype));
      sample.bounds = Join(sample.bounds, Around(sample.numbers.back()));
    }
    const Interval& x = sample.bounds;
    const double between = x.lo + (x.hi - x.lo) * Unit();
    for (const double inner : {0.0, -0.0, 1.0, -1.0, FormatOf(dtype).tiny, between,
                               std::round(between), RoundUp(std::nextafter(x.lo, x.hi), dtype)}) {
      const Datum number = As(dtype, Known(inner));
      if (Contains(x, Around(number))) sample.numbers.push_back(number);
    }
    return sample;
  }

  const Datum& Pick(const Sample& sample) { return sample.numbers[Below(sample.numbers.size())]; }

  void ExpectSound(Op op, DType result, const std::vector<DType>& types, int rounds) {
    for (int round = 0; round < rounds; ++round) {
      const bool same = types.size() > 1 && op != Op::kSelect && Below(6) == 0;
      std::vector<Sample> samples;
      std::vector<Interval> in;
      std::string text;
      for (const DType type : types) {
        samples.push_back(same && in.size() == 1 ? samples[0] : AnySample(type));
        in.push_back(samples.back().bounds);
      }
      const Interval bounds = (same ? ApplyToSame : Apply)(op, result, types.back(), in);
      ASSERT_TRUE(!bounds.HasNumbers() || std::isfinite(bounds.hi / 2 - bounds.lo / 2));
      ASSERT_TRUE(!bounds.IsFinite() || bounds.causes == 0);
      const bool finite = std::ranges::all_of(in, &Interval::IsFinite);
      ASSERT_TRUE(bounds.IsFinite() || !finite || bounds.causes != 0) << static_cast<int>(op);
      for (int draw = 0; draw < 12; ++draw) {
        std::vector<Datum> operands(samples.size());
        std::ranges::transform(samples, operands.begin(), [&](const Sample& x) { return Pick(x); });
        if (same) operands[1] = operands[0];
        Interval seen = Around(Fold(op, result, operands));
        if (op == Op::kFma) {
          const Datum product = Fold(Op::kMul, result, {operands[0], operands[1]});
          seen = Join(seen, Around(Fold(Op::kAdd, result, {product, operands[2]})));
        }
        if (Contains(bounds, seen)) continue;
        for (size_t i = 0; i < in.size(); ++i)
          text += fmt::format("\n{} in {}", Show(Around(operands[i])), Show(in[i]));
        FAIL() << "op " << static_cast<int>(op) << " from " << DTypeName(types.back()) << " to "
               << DTypeName(result) << " gave " << Show(seen) << " outside " << Show(bounds)
               << text;
      }
    }
  }

  std::mt19937_64 random_{8};
};

TEST_F(IntervalTest, HoldsWhatEveryOperationGives) {
  using enum Op;
  for (const DType type : kRealTypes) {
    ExpectSound(kSelect, type, {DType::kBool, type, type}, 30);
    for (const DType to : kRealTypes) {
      ExpectSound(kCast, to, {type}, 60);
      if (ElementSize(to) == ElementSize(type) && to != DType::kBool && type != DType::kBool)
        ExpectSound(kBitCast, to, {type}, 100);
    }
    if (WorkingType(type) != type) continue;
    const int rounds = IsFloat(type) ? 500 : 60;
    const auto check = [&](std::initializer_list<Op> ops, DType result, size_t arity) {
      for (const Op op : ops) ExpectSound(op, result, std::vector(arity, type), rounds);
    };
    check({kAdd, kSub, kMul, kDiv, kRem, kMin, kMax}, type, 2);
    check({kEqual, kNotEqual, kLess, kLessEqual}, DType::kBool, 2);
    check({kNeg, kAbs}, type, 1);
    check({kFma}, type, 3);
    if (IsFloat(type)) {
      check({kPow, kAtan2}, type, 2);
      check({kSqrt, kExp, kLog, kTanh, kErf, kSin, kCos, kFloor, kCeil, kRound}, type, 1);
    } else {
      check({kAnd, kOr, kXor, kShiftLeft, kShiftRight}, type, 2);
      check({kNot}, type, 1);
    }
  }
}

TEST_F(IntervalTest, KeepsExactEndsAndNamesCauses) {
  struct Case {
    Op op;
    std::vector<Interval> operands;
    Interval expected;
    DType dtype = kFloat;
  };
  const Interval none;
  const auto nan = [](Interval x, Causes causes) {
    return Join(x, {.nan = true, .causes = causes});
  };
  const std::vector<Case> cases = {
      {Op::kAdd, {Point(-FLT_MAX), Point(-5e6)}, Point(-FLT_MAX)},
      {Op::kAdd, {Point(1), Point(1e-8F)}, Point(1)},
      {Op::kSub, {Point(1), {0, 1}}, {0, 1}},
      {Op::kAdd, {{-5, 5}, Join(Point(0), Point(-kInfinity))}, {-5, 5, true}},
      {Op::kAdd, {Point(kInfinity), Point(-kInfinity)}, nan(none, kIndeterminate)},
      {Op::kMul, {Point(0), AnyNumber(kFloat)}, Point(0)},
      {Op::kMul, {Point(1), AnyNumber(kDouble)}, AnyNumber(kDouble), kDouble},
      {Op::kMul, {{0, 1e30F}, {0, 1e30F}}, {0, FLT_MAX, false, true, false, kOverflow}},
      {Op::kMul, {Point(0), Point(kInfinity)}, nan(none, kIndeterminate)},
      {Op::kDiv, {{-3, 7}, Point(2)}, {-1.5, 3.5}},
      {Op::kDiv, {Point(1), {1, 4, false, true, false, kOverflow}}, {0, 1}},
      {Op::kDiv, {Point(1), {0, 1}}, {1, FLT_MAX, true, true, false, kDivisionByZero}},
      {Op::kDiv, {Point(0), {0, 1}}, nan(Point(0), kDivisionByZero)},
      {Op::kSqrt, {{-1, 4}}, nan({0, 2}, kOutsideDomain)},
      {Op::kExp, {{-200, 0, true}}, {0, 1}},
      {Op::kExp, {Point(0)}, Point(1)},
      {Op::kLog, {Point(0)}, {.below = true, .causes = kLogOfZero}},
      {Op::kLog, {Point(1)}, Point(0)},
      {Op::kTanh, {{0, 100, false, true}}, {0, 1}},
      {Op::kSin, {{0, 3}}, {0, 1}},
      {Op::kPow, {{-1, 1}, Point(2)}, {0, 1}},
      {Op::kPow, {{-1, 1}, Point(0.5)}, nan({0, 1}, kOutsideDomain)},
      {Op::kSelect, {Point(1), {2, 3}, Anything(kFloat)}, {2, 3}},
      {Op::kAdd, {{0, 100}, {0, 27}}, {0, 127}, DType::kInt8},
      {Op::kAdd, {{0, 100}, {0, 28}}, {-128, 127}, DType::kInt8},
      {Op::kRem, {{0, 1e15}, Point(8)}, {0, 7}, DType::kInt64},
      {Op::kDiv, {{-7, 9}, {0, 2}}, {-7, 9}, DType::kInt64},
      {Op::kAnd, {AnyNumber(DType::kInt32), Point(15)}, {0, 15}, DType::kInt32},
      {Op::kNot, {Point(1)}, Point(0), DType::kBool}};
  for (const auto& [op, operands, expected, dtype] : cases) {
    const Interval result = Apply(op, dtype, dtype, operands);
    EXPECT_TRUE(result == expected) << Show(result) << " for " << Show(expected);
  }
  EXPECT_TRUE(ApplyToSame(Op::kMul, kFloat, kFloat, {{{-3, 2}, {-3, 2}}}) == (Interval{0, 9}));
}

TEST_F(IntervalTest, RoundsAsCastsDo) {
  for (const DType type : {DType::kFloat16, DType::kBFloat16, kFloat}) {
    for (int round = 0; round < 1000; ++round) {
      const double x = Around(AnyDatum(type)).Least() * (1 + (Unit() - 0.5) * 0x1p-6);
      if (!std::isfinite(x)) continue;
      const double down = RoundDown(x, type);
      const double up = RoundUp(x, type);
      ASSERT_EQ(RoundNearest(x, type), Around(As(type, Known(x))).Least()) << x;
      ASSERT_TRUE(down <= x && x <= up && RoundNearest(down, type) == down) << x;
      ASSERT_EQ(RoundUp(std::nextafter(down, up), type), up) << x;
    }
  }
}

TEST_F(IntervalTest, NarrowingKeepsEveryPairInThatOrder) {
  for (const DType type : {kFloat, kDouble, DType::kInt8, DType::kInt64, DType::kUint64}) {
    for (int round = 0; round < 1000; ++round) {
      Sample a = AnySample(type);
      Sample b = AnySample(type);
      const Datum x = Pick(a);
      const Datum y = Pick(b);
      const auto holds = [](Op op, const Datum& p, const Datum& q) {
        return Fold(op, DType::kBool, {p, q}).bits != 0;
      };
      Order order = holds(Op::kEqual, x, y) ? Order::kEqual : Order::kUnordered;
      if (holds(Op::kLess, x, y)) order = Order::kLess;
      if (holds(Op::kLess, y, x)) order = Order::kGreater;
      ASSERT_TRUE(Narrow(order, type, a.bounds, b.bounds));
      ASSERT_TRUE(Contains(a.bounds, Around(x)) && Contains(b.bounds, Around(y)));
    }
  }
  Interval zero = Point(0);
  Interval x{-1, 1, true, false, true};
  ASSERT_TRUE(Narrow(Order::kLess, kFloat, zero, x));
  EXPECT_TRUE(x == (Interval{FLT_TRUE_MIN, 1})) << Show(x);
  EXPECT_FALSE(Narrow(Order::kEqual, kFloat, zero, x));
}

TEST_F(IntervalTest, WideningEndsInAFewRounds) {
  Interval x = Point(1);
  for (int round = 0; round < 12; ++round)
    x = Widen(x, Join(x, Apply(Op::kMul, kFloat, kFloat, {{x, Point(-1.5)}})), kFloat);
  EXPECT_TRUE(Contains(x, AnyNumber(kFloat)) && x.below && x.above) << Show(x);
}

TEST_F(IntervalTest, ASumHoldsEveryOrderOfAdding) {
  for (const DType type : {DType::kFloat16, DType::kBFloat16, kFloat, kDouble, DType::kInt8,
                           DType::kInt64, DType::kUint64}) {
    const DType working = WorkingType(type);
    for (int round = 0; round < 300; ++round) {
      Sum sum;
      std::vector<Datum> terms;
      for (int left = Below(3); left >= 0; --left) {
        const Sample sample = AnySample(type);
        const int count = 1 + Below(Below(8) == 0 ? 600 : 3);
        sum.Add(sample.bounds, count);
        terms.insert(terms.end(), count - 1, Pick(sample));
        terms.push_back(Pick(sample));
      }
      std::ranges::shuffle(terms, random_);
      for (const bool in_turn = Below(2) == 0; terms.size() > 1; terms.pop_back()) {
        Datum& other = terms[in_turn ? terms.size() - 2 : Below(terms.size() - 1)];
        other = As(type, Fold(Op::kAdd, working, {As(working, other), As(working, terms.back())}));
      }
      ASSERT_TRUE(Contains(sum.Total(type), Around(terms[0])))
          << DTypeName(type) << " " << Show(Around(terms[0])) << " " << Show(sum.Total(type));
    }
  }
}

TEST_F(IntervalTest, ASumKeepsItsSignAtAnyCount) {
  const auto total = [](const Interval& term, double count, DType dtype = kFloat) {
    Sum sum;
    sum.Add(term, count);
    return sum.Total(dtype);
  };
  EXPECT_TRUE(total({0.1F, 0.3F}, 1) == (Interval{0.1F, 0.3F}));
  EXPECT_TRUE(total({0, 1}, 1000) == (Interval{0, 1000}));
  EXPECT_TRUE(total({-2, 3}, 1e12, DType::kInt64) == (Interval{-2e12, 3e12}));
  const Interval huge = total({0.5, 1}, 1e12);
  EXPECT_TRUE(huge.IsFinite() && huge.lo == 0.5 && huge.hi >= 1e12) << Show(huge);
  EXPECT_EQ(total({0, 100}, 1000, DType::kFloat16).causes, kOverflow);
}

}  // namespace
}  // namespace einloom::ranges
