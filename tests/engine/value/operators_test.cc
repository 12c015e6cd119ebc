#include <cmath>
#include <complex>

#include "tests/engine/value/both_contexts.h"

namespace einloom::value {
namespace {

using ::testing::ElementsAre;

EINLOOM_SUITE_IN_BOTH_CONTEXTS(OperatorsTest);

// All that is defined for the type of the operands.
std::vector<Scalar> Everything(const Scalar& a, const Scalar& b) {
  const DTypeKind kind = KindOf(a.Type());
  std::vector<Scalar> all = {a + b,  a * b,  a == b,       a != b,         !a,
                             a && b, Abs(a), Fma(a, b, a), Select(b, a, b)};
  const auto add = [&](std::initializer_list<Scalar> more) { all.insert(all.end(), more); };
  if (kind != DTypeKind::kBool) add({a - b, a / b, -a});
  if (kind != DTypeKind::kComplex) add({a < b, a <= b, Min(a, b), Max(a, b)});
  if (kind <= DTypeKind::kInteger) add({a & b, a | b, a ^ b, ~a});
  if (kind == DTypeKind::kInteger) add({a << b, a >> b, Pow(a, b & 7)});
  if (kind == DTypeKind::kInteger || kind == DTypeKind::kFloat)
    add({a % b, FloorDiv(a, b), Mod(a, b)});
  if (kind >= DTypeKind::kFloat) add({Sqrt(a), Exp(a), Log(a), Pow(a, b), Conj(a)});
  if (kind == DTypeKind::kFloat)
    add({Tanh(a), Erf(a), Sin(a), Cos(a), Atan2(a, b), Floor(a), Ceil(a), Round(a)});
  for (const DType dtype : kAllDTypes) all.push_back(Cast(a, dtype));
  return all;
}

// Two vectors that hold each pair of the elements of `v`.
Values PairsOf(const Vector& v) {
  const Matrix rows = v.Broadcast({v.Size(), v.Size()});
  const auto copy = [](const Value& x) { return Cast(x, x.Type()).Reshape({x.Size()}); };
  return {copy(rows.Transpose()), copy(rows)};
}

using EdgeValuesTest = ::testing::TestWithParam<DType>;
INSTANTIATE_TEST_SUITE_P(, EdgeValuesTest, ::testing::ValuesIn(kAllDTypes),
                         [](const auto& test) { return std::string(DTypeName(test.param)); });

TEST_P(EdgeValuesTest, EveryOperationAndCastCompilesToWhatIsComputed) {
  const Values pairs = PairsOf(EdgeValues(GetParam()));
  const auto with_lanes = [](int width) {
    return [width](const Vector& a, const Vector& b) {
      Values results;
      for (const Scalar& x : Everything(a(1), b(1)))
        results.push_back(Allocate(x.Type(), a.Size()));
      // The last Lanes overlap those before, which spares compiling a tail.
      For(Range(0, a.Size(), width).Unroll(1), [&](const Scalar& i) {
        const Lanes at(Min(i, a.Size() - width), width);
        const std::vector<Scalar> all = Everything(a(at), b(at));
        for (size_t k = 0; k < all.size(); ++k) results[k](at) = all[k];
      });
      return results;
    };
  };
  const ContextOptions unchecked{.checked = false};
  const Values expected = Compute(with_lanes(1), pairs, unchecked);
  EXPECT_TRUE(SameBits(RunIn(Mode::kCompiled, with_lanes(1), pairs, unchecked), expected));
  EXPECT_TRUE(SameBits(RunIn(Mode::kCompiled, with_lanes(4), pairs, unchecked), expected));
  EXPECT_TRUE(SameBits(RunIn(Mode::kComputed, with_lanes(4), pairs, unchecked), expected));
}

// `plain` gives, for one pair, what `kernel` gives in each of its results.
template <typename T, typename Plain>
void ExpectAsPlain(Mode mode, const Definition& kernel, const Plain& plain) {
  const Values pairs = PairsOf(EdgeValues(DTypeOf<T>()));
  const std::vector<T> a = pairs[0].ToVector<T>();
  const std::vector<T> b = pairs[1].ToVector<T>();
  const Values results = RunIn(mode, kernel, pairs, {.checked = false});
  for (size_t k = 0; k < results.size(); ++k) {
    std::vector<T> expected;
    for (size_t i = 0; i < a.size(); ++i)
      expected.push_back(static_cast<T>(plain(a[i], b[i]).at(k)));
    EXPECT_TRUE(SameBits({Cast<T>(results[k])}, {expected})) << "result " << k;
  }
}

template <typename T>
void ExpectIntegersAsPlain(Mode mode) {
  __extension__ using Wide = __int128;
  const auto kernel = [](const Value& a, const Value& b) -> Values {
    return {a + b, a - b,  a * b, a / b,  a % b,     a & b,     a | b,  a ^ b, ~a,
            -a,    Abs(a), a < b, a >= b, Min(a, b), Max(a, b), a << b, a >> b};
  };
  ExpectAsPlain<T>(mode, kernel, [](Wide a, Wide b) {
    const bool out = b < 0 || b >= Wide{8 * sizeof(T)};
    const Wide product = static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
    return std::vector<Wide>{
        a + b,
        a - b,
        product,
        b == 0 ? 0 : a / b,
        b == 0 ? 0 : a % b,
        a & b,
        a | b,
        a ^ b,
        ~a,
        -a,
        a<0 ? -a : a, a<b, a >= b, std::min(a, b), std::max(a, b), out ? 0 : a << b, a>>(out ? 127
                                                                                             : b)};
  });
}

TEST_P(OperatorsTest, IntegersWrapAndTruncate) {
  ExpectIntegersAsPlain<int8_t>(GetParam());
  ExpectIntegersAsPlain<uint16_t>(GetParam());
  ExpectIntegersAsPlain<int64_t>(GetParam());
  ExpectIntegersAsPlain<uint64_t>(GetParam());
}

template <typename T>
void ExpectFloatsAsPlain(Mode mode) {
  const auto kernel = [](const Value& a, const Value& b) -> Values {
    return {a + b,  a - b,     a * b,       a / b,        a % b,    -a,
            Abs(a), Sqrt(a),   Floor(a),    Ceil(a),      Round(a), Sin(a),
            Cos(a), Pow(a, b), Atan2(a, b), Fma(a, b, a), a > b,    a != b};
  };
  ExpectAsPlain<T>(mode, kernel, [](T a, T b) {
    return std::vector<T>{a + b,
                          a - b,
                          a * b,
                          a / b,
                          std::fmod(a, b),
                          -a,
                          std::abs(a),
                          std::sqrt(a),
                          std::floor(a),
                          std::ceil(a),
                          std::rint(a),
                          std::sin(a),
                          std::cos(a),
                          std::pow(a, b),
                          std::atan2(a, b),
                          std::fma(a, b, a),
                          static_cast<T>(a > b),
                          static_cast<T>(a != b)};
  });
}

TEST_P(OperatorsTest, FloatsBehaveAsInCpp) {
  ExpectFloatsAsPlain<float>(GetParam());
  ExpectFloatsAsPlain<double>(GetParam());
}

TEST_P(OperatorsTest, MinAndMaxPassOnNan) {
  const auto kernel = [](const Value& a, const Value& b) -> Values {
    return {Min(a, b), Max(a, b)};
  };
  EXPECT_TRUE(SameBits(Call(kernel, {Value({kNan, 1.0, 2.0}), Value({1.0, kNan, -kInf})}),
                       {Value({kNan, kNan, -kInf}), Value({kNan, kNan, 2.0})}));
}

TEST_P(OperatorsTest, FloorDivAndModAreThoseOfPythonDownToTheSignOfZero) {
  const auto kernel = [](const Value& a, const Value& b) -> Values {
    return {FloorDiv(a, b), Mod(a, b)};
  };
  EXPECT_THAT(Numbers(kernel, {Value({7, -7, 7, -6}), Value({2, 2, -2, 2})}),
              ElementsAre(3, -4, -4, -3, 1, 1, -1, 0));
  EXPECT_TRUE(SameBits(Call(kernel, {Value({-4.0, 4.0, -1.0, -0.0, 1.0, -1.0, 1.0}),
                                     Value({2.0, -2.0, -2.0, 2.0, 0.1, kInf, 0.0})}),
                       {Value({-2.0, -2.0, 0.0, -0.0, 9.0, -1.0, kInf}),
                        Value({0.0, -0.0, -1.0, 0.0, std::fmod(1.0, 0.1), kInf, kNan})}));
}

TEST_P(OperatorsTest, CastSaturatesFloatsAndWrapsIntegers) {
  const auto kernel = [](const Value& x) -> Values {
    return {Cast<int8_t>(x), Cast<uint8_t>(x), Cast<bool>(x)};
  };
  EXPECT_THAT(Numbers(kernel, {Value({-1.9, 300.0, -kInf, kNan})}),
              ElementsAre(-1, 127, -128, 0, 0, 255, 0, 0, 1, 1, 1, 1));
  EXPECT_THAT(Numbers(kernel, {Value({-1, 256, 0})}), ElementsAre(-1, 0, 0, 255, 0, 0, 1, 1, 0));
  EXPECT_THAT(Numbers([](const Scalar& x) { return BitCast(x, DType::kUint32); }, {1.0F}),
              ElementsAre(0x3f800000));
}

template <typename Half>
void ExpectAllConvert(Mode mode) {
  std::vector<Half> halves;
  std::vector<float> wide;
  Doubles between;
  std::vector<Half> nearest;
  for (int bits = 0; bits < 1 << 16; ++bits) {
    halves.push_back(Half::FromBits(bits));
    wide.push_back(static_cast<float>(halves.back()));
    // A tie, and numbers so near it that a float32 would take them for it.
    const double tie = (double{wide.back()} + static_cast<float>(Half::FromBits(bits + 1))) / 2;
    for (const double x : {tie, tie * (1 + 0x1p-40), tie * (1 - 0x1p-40)}) {
      between.push_back(x);
      nearest.emplace_back(x);
    }
  }
  const auto kernel = [](const Value& h, const Value& w, const Value& b) -> Values {
    return {Cast<float>(h), Cast<Half>(w), Cast<Half>(b)};
  };
  EXPECT_TRUE(SameBits(RunIn(mode, kernel, {halves, wide, between}), {wide, halves, nearest}));
}

TEST_P(OperatorsTest, Every16BitFloatIsWidenedAndNarrowed) {
  ExpectAllConvert<Float16>(GetParam());
  ExpectAllConvert<BFloat16>(GetParam());
}

TEST_P(OperatorsTest, ComplexNumbersAgreeWithTheStandardLibrary) {
  using Z = std::complex<double>;
  const Values pairs = PairsOf({Z(1, 2), Z(-3, 0.5), Z(-4, -0.0), Z(-4, 0), Z(0, -2), Z(0.25, 0)});
  const auto kernel = [](const Value& a, const Value& b) -> Values {
    return {a + b,   a - b,     a * b,  a / b,   Exp(a),       Log(a),
            Sqrt(a), Pow(a, b), Abs(a), Conj(a), Fma(a, b, a), Complex(Imag(a), Real(b))};
  };
  const Values results = Call(kernel, pairs);
  for (int64_t i = 0; i < pairs[0].Size(); ++i) {
    const Z a = pairs[0](i).Get<Z>();
    const Z b = pairs[1](i).Get<Z>();
    const std::vector<Z> expected = {a + b,  a - b,   a * b,     a / b,
                                     exp(a), log(a),  sqrt(a),   pow(a, b),
                                     abs(a), conj(a), a * b + a, {a.imag(), b.real()}};
    for (size_t k = 0; k < expected.size(); ++k) {
      EXPECT_LE(abs(results[k](i).Get<Z>() - expected[k]), 1e-14 * abs(expected[k]))
          << "result " << k << " of " << a << " and " << b;
    }
  }
}

TEST_P(OperatorsTest, LiteralsTakeTheTypeBesideThemIfTheyFit) {
  const auto kernel = [](const Scalar& byte, const Scalar& single) -> Values {
    return {byte + 1,
            byte + 300,
            byte + -1,
            byte * 0.5,
            single * 0.1,
            single + byte,
            byte + Cast<int8_t>(byte),
            Sqrt(byte),
            single * std::complex(0.0, 1.0),
            byte > -1};
  };
  EXPECT_TRUE(SameBits(Call(kernel, {uint8_t{255}, 3.0F}),
                       {uint8_t{0}, 555, 254, 127.5, 3.0F * 0.1F, 258.0F, int16_t{254},
                        std::sqrt(255.0), std::complex(0.0F, 3.0F), true}));
}

TEST_P(OperatorsTest, OnlyFmaFuses) {
  const auto kernel = [](const Scalar& x, const Scalar& y) -> Values {
    return {x * x - y, Fma(x, x, -y)};
  };
  EXPECT_THAT(Numbers(kernel, {1 + 0x1p-30, 1 + 0x1p-29}), ElementsAre(0, 0x1p-60));
}

TEST_P(OperatorsTest, ArraysBroadcastAndMapFuses) {
  const auto kernel = [](const Value& column, const Value& row) {
    return Map([](const Scalar& a, const Scalar& b, const Scalar& c) { return a * c + b; }, column,
               row, 10);
  };
  EXPECT_THAT(Numbers(kernel, {Counting({2, 1}), Counting({3})}), ElementsAre(0, 1, 2, 10, 11, 12));
  EXPECT_EQ(Call([](const Value& x) { return x < 1; }, {Counting({0})})[0].Type(), DType::kBool);
}

TEST_P(OperatorsTest, RefusesWhatATypeLacks) {
  EXPECT_THAT(Calling([](const Scalar& x) { x & x; }, {1.0}),
              Refused("'and' is not defined for float64"));
  EXPECT_THAT(Calling([](const Scalar& x) { -x; }, {true}), Refused("not defined for bool"));
  EXPECT_THAT(Calling([](const Scalar& z) { Min(z, z); }, {std::complex(1.0, 1.0)}),
              Refused("not defined for complex128"));
  EXPECT_THAT(Calling([](const Scalar& x) { BitCast(x, DType::kInt8); }, {1.0}),
              Refused("one size"));
}

}  // namespace
}  // namespace einloom::value
