#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "examples/convolution.h"
#include "examples/softmax.h"
#include "examples/sqrt_code_node.h"

namespace einloom::examples {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;
using value::MemoryLayout;
using value::Value;
using Floats = std::vector<float>;

// The parameter says whether to compile.
class ExamplesTest : public ::testing::TestWithParam<bool> {
 protected:
  static Value Run(const value::Definition& definition, const std::vector<Value>& arguments) {
    if (!GetParam()) return Compute(definition, arguments)[0];
    return Compile(Emit(definition, ParametersLike(arguments))).Run(arguments)[0];
  }

  // Small whole numbers, whose sums are exact in any order.
  Floats Draw(int count) {
    Floats numbers(count);
    for (float& number : numbers) number = static_cast<float>(random_() % 19) - 9;
    return numbers;
  }

 private:
  std::mt19937 random_{7};
};

INSTANTIATE_TEST_SUITE_P(BothContexts, ExamplesTest, ::testing::Bool(),
                         [](const auto& test) { return test.param ? "Compiled" : "Computed"; });

TEST_P(ExamplesTest, Convolve1DAgreesWithAPlainLoop) {
  for (const auto& [length, taps] : {std::pair{100, 7}, {5, 5}, {3, 8}, {9, 1}}) {
    const Floats signal = Draw(length);
    const Floats filter = Draw(taps);
    Floats expected;
    for (int start = 0; start + taps <= length; ++start) {
      float sum = 0;
      for (int tap = 0; tap < taps; ++tap) sum += filter[tap] * signal[start + tap];
      expected.push_back(sum);
    }
    EXPECT_EQ(Run(Convolve1D, {signal, filter}).ToVector<float>(), expected) << length;
  }
}

struct Convolution {
  int rows, columns, channels;
  int height, width, depth;
  int count, stride;

  float At(const Floats& signal, const Floats& filters, int top, int left, int filter) const {
    const int first_channel = filter % (channels / depth) * depth;
    float sum = 0;
    for (int i = 0; i < height; ++i) {
      for (int j = 0; j < width; ++j) {
        for (int k = 0; k < depth; ++k) {
          sum += signal[((top + i) * columns + left + j) * channels + first_channel + k] *
                 filters[((filter * height + i) * width + j) * depth + k];
        }
      }
    }
    return sum;
  }
};

TEST_P(ExamplesTest, Convolve2DAgreesWithAPlainLoop) {
  const std::vector<std::pair<Convolution, Shape>> cases = {
      {{6, 7, 19, 3, 2, 19, 2, 1}, {4, 6, 2}},
      {{7, 8, 3, 3, 3, 3, 2, 2}, {3, 3, 2}},  // Strides that do and don't reach the edge.
      {{4, 9, 2, 3, 2, 2, 1, 3}, {1, 3, 1}},
      {{2, 5, 2, 3, 3, 2, 2, 2}, {0, 2, 2}},   // The filter is taller than the signal.
      {{5, 5, 6, 2, 2, 2, 5, 1}, {4, 4, 5}}};  // Three groups of channels.
  for (const auto& each : cases) {
    const Convolution& c = each.first;
    const Floats signal = Draw(c.rows * c.columns * c.channels);
    const Floats filters = Draw(c.count * c.height * c.width * c.depth);
    Floats expected;
    for (int top = 0; top + c.height <= c.rows; top += c.stride) {
      for (int left = 0; left + c.width <= c.columns; left += c.stride) {
        for (int filter = 0; filter < c.count; ++filter)
          expected.push_back(c.At(signal, filters, top, left, filter));
      }
    }
    const Value result =
        Run([&](const Value& x, const Value& w) { return Convolve2D(x, w, c.count, c.stride); },
            {Value(signal, MemoryLayout{c.rows, c.columns, c.channels}),
             Value(filters, MemoryLayout{int64_t{c.count} * c.height, c.width, c.depth})});
    EXPECT_EQ(result.GetLayout().shape(), each.second);
    EXPECT_EQ(result.ToVector<float>(), expected) << FormatShape(each.second);
  }
}

TEST_P(ExamplesTest, SoftmaxAgreesWithAPlainLoop) {
  for (const int columns : {1, 5, 64, 77}) {
    Floats logits = Draw(2 * columns);
    // The exponentials of the first row would overflow, and of the second underflow.
    for (int i = 0; i < 2 * columns; ++i) logits[i] += i < columns ? 500 : -500;
    Floats expected;
    for (auto row = logits.begin(); row != logits.end(); row += columns) {
      const double largest = *std::max_element(row, row + columns);
      double sum = 0;
      for (int i = 0; i < columns; ++i) sum += std::exp(row[i] - largest);
      for (int i = 0; i < columns; ++i)
        expected.push_back(static_cast<float>(std::exp(row[i] - largest) / sum));
    }
    EXPECT_THAT(Run(Softmax, {Value(logits, MemoryLayout{2, columns})}).ToVector<float>(),
                Pointwise(FloatNear(5e-7F), expected));
  }
}

TEST_P(ExamplesTest, SqrtCodeNodeAgreesWithAPlainLoop) {
  Floats numbers = Draw(42);
  Floats expected;
  for (float& number : numbers) expected.push_back(std::sqrt(number += 9));
  const std::vector<Value> inputs = {Value(numbers, MemoryLayout{6, 7})};
  SqrtCodeNode node;
  const Value result =
      (GetParam() ? node.Compile(ParametersLike(inputs)).Run(inputs) : node.Compute(inputs))[0];
  EXPECT_THAT(result.GetLayout().shape(), ElementsAre(6, 7));
  EXPECT_EQ(result.ToVector<float>(), expected);
}

}  // namespace
}  // namespace einloom::examples
