// The tape's gradients, against differences of the values that compute mode gives.
#include "engine/ranges/search/tape.h"

#include <functional>
#include <random>

#include "engine/ranges/search/strided.h"
#include "tests/engine/ranges/random_tensors.h"

namespace einloom::ranges {
namespace {

using ops::Reduction;
using ops::Scalar;
using ops::Term;
using Function = std::function<Term(const Term&)>;

class TapeTest : public RandomTensors {
 protected:
  Tensor Noise(const Shape& shape) {
    Tensor noise = Zeros(shape, nullptr);
    for (double& it : Doubles(noise)) it = std::uniform_real_distribution(0.2, 1.8)(bits_);
    return noise;
  }

  void ExpectGradients(const Shape& shape, const Function& function) {
    constexpr double kStep = 1e-6;
    const Tensor x = Noise(shape);
    const Term input = ops::Input(DType::kFloat64, shape);
    Tape tape({input}, function(input), nullptr);
    const auto moved = [&](size_t position, double step) {
      const Tensor copy = CopyTensor(x, nullptr);
      Doubles(copy)[position] += step;
      return function(ops::Constant(copy)).Reals();
    };
    const std::vector<double> values = moved(0, 0);
    const std::vector<double> taped = tape.Evaluate({x}).Reals();
    std::vector<Tensor> gradients;
    for (size_t i = 0; i < values.size(); ++i) {
      EXPECT_NEAR(taped[i], values[i], 1e-9);
      gradients.push_back(tape.Gradient({x}, static_cast<int64_t>(i))[0]);
    }
    for (size_t k = 0; k < Doubles(x).size(); ++k) {
      const std::vector<double> above = moved(k, kStep);
      const std::vector<double> below = moved(k, -kStep);
      for (size_t i = 0; i < values.size(); ++i)
        ASSERT_NEAR(Doubles(gradients[i])[k], (above[i] - below[i]) / (2 * kStep), 1e-5) << i << k;
    }
  }

 private:
  std::mt19937_64 bits_;
};

TEST_F(TapeTest, DifferentiatesEachFunctionOfAMap) {
  const auto mixed = [](const Scalar& a, const Scalar& b) -> Scalar {
    return Exp(-a) * Log(b) + Tanh(a) / Sqrt(b) - Erf(a) * Sin(b) + Cos(a) * Abs(b - 1) +
           Pow(a, b) + Atan2(a, b) + Min(a, b) * Max(a, 1) + a % b +
           Select(a < 1 && b > 1, a * a, b);
  };
  ExpectGradients({2, 8},
                  [&](const Term& x) { return ops::Map(mixed, Pick(x, 0, 0), Pick(x, 0, 1)); });
}

TEST_F(TapeTest, DifferentiatesReductions) {
  for (const Reduction reduction :
       {Reduction::kSum, Reduction::kProduct, Reduction::kMax, Reduction::kMin})
    ExpectGradients({2, 3, 2}, [&](const Term& x) { return x / Reduce(reduction, x, {0, 2}); });
}

TEST_F(TapeTest, DifferentiatesMoves) {
  ExpectGradients({3, 4}, [](const Term& x) {
    const Term flat = Reshape(Permute(x, {1, 0}), {12});
    const Term taken = Take(flat, 0, ops::IntegerConstant({5}, {3, -1, 3, 0, 7}));
    return ops::Concat({taken, Slice(flat, 0, 10, 4, -3)}, 0);
  });
}

TEST_F(TapeTest, DifferentiatesAConvolution) {
  const Term weights = ops::Constant(Noise({2, 3, 3}));
  ExpectGradients({2, 7}, [&](const Term& x) {
    const Term padded = Pad(x, {0, 1}, {0, 1}, ops::Full(DType::kFloat64, {}, 0));
    return ops::Contract({Windows(padded, 1, 4, 2, 3), weights}, std::string("ipk,iok->op"));
  });
}

TEST_F(TapeTest, DifferentiatesDiagonalsAndLoneLabels) {
  for (const std::string text : {"ii,ij,jk->k", "ij,kl,lm->ik", "ij,ij,ji->"})
    ExpectGradients({3, 3}, [&](const Term& x) { return ops::Contract({x, x, x}, text); });
}

}  // namespace
}  // namespace einloom::ranges
