#include "engine/ranges/sizes/box.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <vector>

namespace einloom::ranges {
namespace {

using Point = std::array<int64_t, 2>;

std::vector<Point> PointsOf(const Box& box) {
  std::vector<Point> points;
  for (int64_t a = box[0].lo(); a <= box[0].hi; a += box[0].step) {
    for (int64_t b = box[1].lo(); b <= box[1].hi; b += box[1].step) points.push_back({a, b});
  }
  return points;
}

// Random formulas in two symbols, none of which is ever divided by 0.
struct Drawn {
  explicit Drawn(unsigned seed) : random(seed) {
    for (const char* name : {"a", "b"}) {
      box.push_back({Below(100) + 60, Below(20), Below(3) + 1});
      sizes.push_back(symbols.Add(name, box.back().hi));
    }
    for (int i = 0; i < 6; ++i) {
      const Size x = Pick();
      const Size y = Pick();
      const int64_t number = Below(7) + 2;
      const std::array<Size, 6> next = {x - y,
                                        x * sizes[Below(2)],
                                        x + Below(200) - 100,
                                        FloorDiv(x, number),
                                        FloorDiv(x, sizes[Below(2)]),
                                        x - FloorDiv(x, number) * number};
      sizes.push_back(next[Below(next.size())]);
    }
  }

  int64_t Below(size_t count) { return static_cast<int64_t>(random() % count); }
  Size Pick() { return sizes[Below(sizes.size())]; }

  std::mt19937 random;
  Symbols symbols;
  Box box;
  std::vector<Size> sizes;
};

TEST(BoxTest, ASpanHoldsEveryValueOfAFormula) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    const Drawn drawn(seed);
    std::vector<SizeRange> spans;
    spans.reserve(drawn.sizes.size());
    for (const Size& size : drawn.sizes) spans.push_back(SpanOver(drawn.box, size));
    for (const Point& point : PointsOf(drawn.box)) {
      const SizeValues values = drawn.symbols.Evaluate(point).value();
      for (size_t i = 0; i < spans.size(); ++i) {
        const int64_t value = values(drawn.sizes[i]);
        ASSERT_TRUE(spans[i].lo <= value && value <= spans[i].hi) << drawn.sizes[i].ToString();
      }
    }
  }
}

TEST(BoxTest, TheNarrowedPartMeetsTheConditionsAndTheRestHasEachOtherPointOnce) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    Drawn drawn(seed);
    static_cast<void>(drawn.sizes.back() < drawn.Pick());
    static_cast<void>(drawn.Pick() == drawn.Below(3));
    Box part = drawn.box;
    for (const SizeCondition& condition : ConditionsOf(drawn.symbols, 0))
      part = Narrowed(part, condition);
    std::vector<Point> points = PointsOf(part);
    for (const Point& point : points) ASSERT_TRUE(drawn.symbols.Evaluate(point)) << seed;
    for (const Box& rest : Without(drawn.box, part))
      std::ranges::copy(PointsOf(rest), std::back_inserter(points));
    std::ranges::sort(points);
    ASSERT_EQ(points, PointsOf(drawn.box)) << seed;
  }
}

TEST(BoxTest, AConditionOnARemainderKeepsEverySizeWithThatRemainder) {
  Symbols symbols;
  const Size n = symbols.Add("n", 1000);
  ASSERT_TRUE(n - FloorDiv(n, 8) * 8 == 0);
  const Box part = Narrowed({{1000, 999, 1}}, ConditionsOf(symbols, 0).back());
  EXPECT_EQ(part, (Box{{1000, 124, 8}}));
}

}  // namespace
}  // namespace einloom::ranges
