#include <bit>
#include <cmath>
#include <random>

#include "tests/engine/value/both_contexts.h"

namespace einloom::value {
namespace {

using ::testing::ContainsRegex;

EINLOOM_SUITE_IN_BOTH_CONTEXTS(ElementaryTest);

Values AllFour(const Value& x) { return {Exp(x), Log(x), Tanh(x), Erf(x)}; }

template <typename T>
double UlpsBetween(T result, long double exact) {
  using Limits = std::numeric_limits<T>;
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(rounded)) return std::isnan(result) ? 0 : kInf;
  if (std::isinf(rounded) || !std::isfinite(result)) return result == rounded ? 0 : kInf;
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  return static_cast<double>(std::ldexp(std::abs(result - exact), Limits::digits - 1 - exponent));
}

template <typename T, typename Bits>
void ExpectAccurate(Mode mode) {
  std::mt19937_64 random(1);
  std::vector<T> inputs = EdgeValues(DTypeOf<T>()).template ToVector<T>();
  for (int i = 0; i < 5000; ++i) {
    inputs.push_back(std::bit_cast<T>(static_cast<Bits>(random())));
    for (const T reach : {T{1.5}, T{7}, T{110}, T{750}}) {
      inputs.push_back(std::uniform_real_distribution<T>(-reach, reach)(random));
    }
  }
  const Values results = RunIn(mode, AllFour, {inputs});
  const std::array exact = {&expl, &logl, &tanhl, &erfl};
  for (size_t k = 0; k < exact.size(); ++k) {
    const std::vector<T> outputs = results[k].ToVector<T>();
    for (size_t i = 0; i < inputs.size(); ++i) {
      ASSERT_LE(UlpsBetween(outputs[i], exact[k](inputs[i])), 1.5)
          << "function " << k << " of " << inputs[i];
    }
  }
}

TEST_P(ElementaryTest, IsWithinOneAndAHalfUlps) {
  ExpectAccurate<float, uint32_t>(GetParam());
  ExpectAccurate<double, uint64_t>(GetParam());
}

TEST_P(ElementaryTest, IsExactAtZerosInfinitiesAndNan) {
  for (const DType dtype : {DType::kFloat16, DType::kFloat32, DType::kFloat64}) {
    const auto of = [&](const Doubles& numbers) { return Cast(Value(numbers), dtype); };
    const Value odd = of({0.0, -0.0, 1, -1, kNan});
    EXPECT_TRUE(
        SameBits(Call(AllFour, {of({0.0, -0.0, kInf, -kInf, kNan})}),
                 {of({1, 1, kInf, 0, kNan}), of({-kInf, -kInf, kInf, kNan, kNan}), odd, odd}));
  }
}

TEST(ElementaryCodeTest, APlainLoopIsVectorised) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (size_t k = 0; k < 4; ++k) {
      const auto kernel = [k](const Vector& v) {
        For(v, [&](const Scalar& i) {
          v(i) = std::array{Exp(v(i)), Log(v(i)), Tanh(v(i)), Erf(v(i))}[k];
        });
      };
      EXPECT_THAT(DumpLlvmIr(Emit(kernel, {{"v", dtype, 1024}})),
                  ContainsRegex("llvm.fma.v[0-9]+f"))
          << "function " << k;
    }
  }
}

}  // namespace
}  // namespace einloom::value
