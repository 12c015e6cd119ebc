// Explicit vectors, and the reductions and products that are written with them.
#include <random>

#include "tests/engine/support/guarded_array.h"
#include "tests/engine/value/both_contexts.h"

namespace einloom::value {
namespace {

using ::testing::ElementsAre;

EINLOOM_SUITE_IN_BOTH_CONTEXTS(SimdTest);
EINLOOM_SUITE_IN_BOTH_CONTEXTS(LinearAlgebraTest);

// Small integers in any layout, against an unreadable page.
Value Guarded(DType dtype, const Shape& shape, bool is_input, std::mt19937_64& random) {
  return testing::GuardedTensor(dtype, shape, testing::RandomStrides(shape, is_input, random),
                                random);
}

TEST_P(SimdTest, AMaskedTailTouchesNothingPastTheEnd) {
  std::mt19937_64 random(1);
  for (const DType dtype : kAllDTypes) {
    for (const int64_t stride : {1, -2}) {
      const int64_t size = testing::Pick(random, 1, 40);
      const int width = std::array{3, 8, 16}[random() % 3];
      const Value from = testing::GuardedTensor(dtype, {size}, {stride}, random);
      const Value to = testing::GuardedTensor(dtype, {size}, {1}, random);
      const Value expected = to + from;
      const auto kernel = [&](const Vector& x, const Vector& y, const Scalar& count) {
        ForSimd(count, width, [&](const Lanes& at) { y(at) += x(at); });
      };
      Call(kernel, {from, to, size});
      EXPECT_TRUE(SameBits({to}, {expected})) << size << " in lanes of " << width;
    }
  }
}

TEST_P(SimdTest, LanesThatAreOffReadAsZeroAndAreNotWritten) {
  const auto kernel = [](const Vector& v, const Scalar& count) {
    Matrix out = Allocate(v.Type(), {4, 3});
    const Lanes all(0, 3);
    const Lanes some(1, 3, count);
    out(0, all) = v(some);
    out(1, all) = some.Indices();
    out(2, all) = some.Mask();
    out(Lanes(3, 3, count - 1), 1) = 9;
    out(0, Lanes(INT64_MAX, 3, count - 5)) = 9;
    return out;
  };
  EXPECT_THAT(Numbers(kernel, {Counting({3}), 2}), ElementsAre(1, 2, 0, 1, 2, 3, 1, 1, 0, 0, 9, 0));
}

TEST_P(SimdTest, LanesThatAreOffStayZeroThroughAnAndWithASplat) {
  const auto kernel = [](const Matrix& m, const Scalar& mask) -> Values {
    const auto sum = [&](const Simd& x) { return SumLanes((mask & Cast<int8_t>(x)) | 1); };
    return {sum(m(Lanes(1, 7, 1), 1)), sum(m(Lanes(1, 8, 1), 0)), sum(m(1, Lanes(1, 8, 1)))};
  };
  EXPECT_THAT(Numbers(kernel, {Cast<uint16_t>(Counting({2, 2}) + 2), int8_t{6}}),
              ElementsAre(11, 12, 12));
}

TEST_P(SimdTest, ShufflesAndReducesLanes) {
  const auto kernel = [](const Vector& v) -> Values {
    const Simd x = v(Lanes(0, 5));
    const Simd mixed = Shuffle(x, x * 10, {9, 0, 6});
    return {SumLanes(x),
            MinLanes(x),
            MaxLanes(x),
            Lane(mixed, 0),
            Lane(mixed, 1),
            Lane(mixed, 2),
            SumLanes(Splat(v(0), 256) + LaneNumbers(256))};
  };
  EXPECT_THAT(Numbers(kernel, {Value({3, 1, 4, -1, 5})}), ElementsAre(12, -1, 5, 50, 3, 10, 33408));
}

TEST_P(SimdTest, OnlyLanesInUseAreCheckedForDivisionByZero) {
  const auto divide = [](const Vector& v) {
    ForSimd(v.Size(), 4, [&](const Lanes& at) { v(at) = 12 / v(at); });
    return v;
  };
  EXPECT_THAT(Numbers(divide, {Value({1, 2, 3, 4, 6})}), ElementsAre(12, 6, 4, 3, 2));
  EXPECT_THAT(Calling(divide, {Value({1, 2, 3, 4, 0})}), Refused("division by zero"));
  const auto within_a_tail = [&](const Vector& v) {
    ForSimd(1, 4, [&](const Lanes&) { divide(v); });
  };
  EXPECT_THAT(Calling(within_a_tail, {Value({1, 2, 3, 0})}), Refused("division by zero"));
}

TEST_P(SimdTest, RefusesWidthsThatDoNotFit) {
  EXPECT_THAT(Calling([] { Splat(1, 257); }), Refused("1 to 256 lanes"));
  EXPECT_THAT(Calling([] { Splat(1, 2) + Splat(1, 4); }), Refused("2 lanes"));
  EXPECT_THAT(Calling([] { Lane(Splat(1, 4), -1); }), Refused("no lane -1 among 4"));
  options.vector_bytes = 24;
  EXPECT_THAT(Calling([] {}), Refused("vector_bytes"));
}

Values Products(const Matrix& a, const Matrix& b, Order order) {
  return {GEMM(a, b, order), GEMV(a, b.Column(0), order), Dot(a.Row(0), b.Column(0), order),
          Sum(a, order)};
}

TEST_P(LinearAlgebraTest, ProductsAndSumsAgreeWithPlainLoops) {
  std::mt19937_64 random(2);
  for (const DType dtype : {DType::kInt8, DType::kInt64, DType::kFloat32, DType::kComplex128}) {
    for (const Order order : {Order::kSequential, Order::kAny}) {
      options.vector_bytes = 8 << random() % 4;
      const int64_t inner = testing::Pick(random, 1, 40);
      const Matrix a = Guarded(dtype, {testing::Pick(random, 1, 7), inner}, true, random);
      const Matrix b = Guarded(dtype, {inner, testing::Pick(random, 1, 20)}, true, random);
      const Matrix c = Allocate(dtype, {a.NumRows(), b.NumColumns()});
      Scalar sum;
      For(a, [&](const Scalar& i, const Scalar& k) {
        sum += a(i, k);
        For(b.NumColumns(), [&](const Scalar& j) { c(i, j) += a(i, k) * b(k, j); });
      });
      const auto kernel = [&](const Matrix& x, const Matrix& y) { return Products(x, y, order); };
      EXPECT_TRUE(SameBits(Call(kernel, {a, b}), {c, c.Column(0), c(0, 0), sum}));
    }
  }
}

TEST_P(LinearAlgebraTest, ProductsOverNothingAreZero) {
  const auto kernel = [](const Matrix& a) { return Products(a, a.Transpose(), Order::kAny); };
  EXPECT_THAT(Numbers(kernel, {Counting({1, 0})}), ElementsAre(0, 0, 0, 0));
}

TEST_P(LinearAlgebraTest, ASumIsReorderedOnlyIfAsked) {
  options.vector_bytes = 32;
  std::vector<float> terms(64, 1);
  terms[0] = 0x1p24;
  const auto kernel = [](const Vector& v) -> Values {
    Scalar plain;
    For(v, [&](const Scalar& i) { plain += v(i); });
    return {plain - v(0), Sum(v) - v(0), Sum(v, Order::kAny) - v(0)};
  };
  EXPECT_THAT(Numbers(kernel, {terms}), ElementsAre(0, 0, 62));
}

TEST_P(LinearAlgebraTest, HalvesAreSummedInFloat32) {
  EXPECT_THAT(Numbers([](const Value& v) { return Sum(v); }, {std::vector(3000, Float16(1))}),
              ElementsAre(3000));
}

TEST_P(LinearAlgebraTest, ABetaOfZeroIgnoresTheOldElements) {
  const auto kernel = [](const Matrix& a, const Matrix& c, const Vector& y) -> Values {
    GEMM(2, a, a, 0, c);
    GEMV(1, a, y, 10, y);
    return {c, y};
  };
  EXPECT_THAT(Numbers(kernel, {Counting({2, 2}), Counting({2, 2}) * kNan, Value({1.0, 2.0})}),
              ElementsAre(4, 6, 12, 22, 12, 28));
}

TEST_P(LinearAlgebraTest, MinAndMaxIgnoreTheLanesPastTheEndButNotNan) {
  const auto kernel = [](const Value& v) -> Values { return {Min(v), Max(-v)}; };
  EXPECT_THAT(Numbers(kernel, {(Counting({3, 7}) + 2).Permute({1, 0})}), ElementsAre(2, -2));
  EXPECT_TRUE(SameBits(Call(kernel, {Value({1.0, kNan, 0.0})}), {kNan, kNan}));
  EXPECT_THAT(Calling(kernel, {Counting({0})}), Refused("is empty"));
}

TEST_P(LinearAlgebraTest, RefusesShapesThatDoNotMultiply) {
  EXPECT_THAT(Calling([](const Matrix& a) { GEMM(a, a); }, {Counting({2, 3})}),
              Refused("GEMM can't multiply"));
}

}  // namespace
}  // namespace einloom::value
