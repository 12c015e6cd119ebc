#include "engine/core/size.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

namespace einloom {
namespace {

using Values = std::array<int64_t, 2>;

TEST(SizeTest, EqualFormulasAreTheSameWithNoCondition) {
  Symbols symbols;
  const Size a = symbols.Add("a", 6);
  const Size b = symbols.Add("b", 6);
  EXPECT_TRUE(Same((a + b) * (a - b), a * a - b * b));
  EXPECT_TRUE(Same(FloorDiv(4 * a + 3, 2), 2 * a + 1));
  EXPECT_FALSE(Same(a, b));
  EXPECT_FALSE(Exactly(a, 2));
  EXPECT_TRUE(symbols.Evaluate(Values{7, 100}));
}

TEST(SizeTest, AComparisonIsKeptAsACondition) {
  Symbols symbols;
  const Size a = symbols.Add("a", 6);
  const Size b = symbols.Add("b", 7);
  symbols.Blame("the table");
  EXPECT_TRUE(a < 512);
  EXPECT_TRUE(b == a + 1);
  EXPECT_TRUE(symbols.Evaluate(Values{511, 512}));
  EXPECT_FALSE(symbols.Evaluate(Values{512, 513}));
  EXPECT_FALSE(symbols.Evaluate(Values{5, 5}));
  EXPECT_EQ(symbols.DescribeConditions(),
            "if a < 512, for the table\nif b == (a+1), for the table\n");
}

TEST(SizeTest, ConvertingFixesOnlyItsOwnSymbols) {
  Symbols symbols;
  const Size a = symbols.Add("a", 6);
  const Size b = symbols.Add("b", 7);
  EXPECT_EQ(static_cast<int64_t>(2 * a), 12);
  EXPECT_TRUE(a.IsFixed());
  EXPECT_FALSE(b.IsFixed());
  EXPECT_TRUE(symbols.Evaluate(Values{6, 9}));
  EXPECT_FALSE(symbols.Evaluate(Values{5, 7}));
}

TEST(SizeTest, ValuesThatOverflowMeetNoConditions) {
  Symbols symbols;
  const Size area = symbols.Add("a", 2) * symbols.Add("b", 3);
  EXPECT_EQ(area.example(), 6);
  EXPECT_FALSE(symbols.Evaluate(Values{int64_t{1} << 32, int64_t{1} << 32}));
}

// The same seed does the same arithmetic, whether the sizes are open or fixed.
Size Draw(std::mt19937& random, const std::array<Size, 2>& leaves, int depth) {
  if (depth == 0)
    return random() % 3 == 0 ? Size(static_cast<int>(random() % 9) - 3) : leaves[random() % 2];
  const Size a = Draw(random, leaves, depth - 1);
  const Size b = Draw(random, leaves, depth - 1);
  const Size divisor = b == 0 ? Size(3) : b;
  const std::array<Size, 7> choices = {
      a + b, a - b, a * b, a / divisor, a % divisor, FloorDiv(a, divisor), CeilDiv(a, 4)};
  const size_t choice = random() % (choices.size() + 1);
  return choice < choices.size() ? choices[choice] : std::max(a, b);
}

TEST(SizeTest, AFormulaIsRightWhereverItsConditionsHold) {
  int served = 0;
  for (int64_t seed = 0; seed < 300; ++seed) {
    Symbols symbols;
    std::mt19937 random(seed);
    const Size open = Draw(random, {symbols.Add("a", 2 + seed % 7), symbols.Add("b", 5)}, 3);
    symbols.Seal();
    for (int64_t i = 0; i < 100; ++i) {
      const Values values = {2 + i / 10, 2 + i % 10};
      const std::optional<SizeValues> sizes = symbols.Evaluate(values);
      if (!sizes) continue;
      ++served;
      random.seed(seed);
      ASSERT_EQ((*sizes)(open), Draw(random, {values[0], values[1]}, 3).example()) << seed;
    }
  }
  EXPECT_GT(served, 3000);
}

}  // namespace
}  // namespace einloom
