#include "engine/einsum/planner.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "engine/einsum/cost.h"
#include "engine/einsum/tree.h"
#include "tests/engine/core/error_matcher.h"
#include "tests/engine/einsum/networks.h"

namespace einloom {
namespace {

constexpr DType kType = DType::kFloat32;

TreeCost Planned(const Expression& expr, const PlanOptions& options = {}) {
  return CostOf(expr, BuildTree(expr, PlanContraction(expr, kType, options)), kType);
}

// Each field is the least over all paths that begin with `path`.
void TryAllPaths(const Expression& expr, Path& path, TreeCost& least) {
  const int tensors = static_cast<int>(expr.inputs.size() - path.size());
  if (tensors == 1) {
    const TreeCost cost = CostOf(expr, BuildTree(expr, {path}), kType);
    least = {std::min(least.multiply_adds, cost.multiply_adds),
             std::min(least.peak_bytes, cost.peak_bytes), std::min(least.seconds, cost.seconds)};
  }
  for (int b = 1; b < tensors; ++b) {
    for (int a = 0; a < b; ++a) {
      path.push_back({a, b});
      TryAllPaths(expr, path, least);
      path.pop_back();
    }
  }
}

TEST(PlannerTest, AppliesTheVectorBeforeMultiplyingTheMatrices) {
  EXPECT_EQ(PlanContraction(Parse("ij,jk,k->i", {{64, 64}, {64, 64}, {64}}), kType).path,
            (Path{{1, 2}, {0, 1}}));
}

TEST(PlannerTest, TakesAnOuterProductThatPays) {
  EXPECT_EQ(PlanContraction(Parse("i,j,ijk->k", {{2}, {2}, {2, 2, 1000}}), kType).path.front(),
            (std::vector{0, 1}));
}

TEST(PlannerTest, MatchesTheBestOfAllPathsForEachObjective) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 200; ++trial) {
    SCOPED_TRACE(trial);
    const Expression expr = RandomExpression(2 + (trial % 4), 1, random);
    TreeCost least{kHugeCount, kHugeCount, kHugeCount};
    Path path;
    TryAllPaths(expr, path, least);
    EXPECT_EQ(Planned(expr, {.minimize = Objective::kFlops}).multiply_adds, least.multiply_adds);
    EXPECT_EQ(Planned(expr, {.minimize = Objective::kSize}).peak_bytes, least.peak_bytes);
    EXPECT_NEAR(Planned(expr).seconds, least.seconds, least.seconds * 1e-9);

    const auto limit = static_cast<int64_t>(least.peak_bytes);
    EXPECT_EQ(Planned(expr, {.memory_limit_bytes = limit, .may_slice = false}).peak_bytes,
              least.peak_bytes);
    EXPECT_THAT([&] { Planned(expr, {.memory_limit_bytes = limit - 1, .may_slice = false}); },
                Fails(ErrorCode::kResourceExhausted, "(" + std::to_string(limit) + " bytes)"));
  }
}

TEST(PlannerTest, GivesRepeatablePairsForOddNetworks) {
  std::mt19937 random(4);
  for (int operands = 2; operands < 40; ++operands) {
    const Expression expr = RandomExpression(operands, 0, random);
    const PlanOptions options{.minimize = static_cast<Objective>(operands % 3)};
    const Plan plan = PlanContraction(expr, kType, options);
    EXPECT_THAT(plan.path, testing::Each(testing::SizeIs(2)));
    EXPECT_EQ(BuildTree(expr, plan).nodes.size(), (2 * operands) - 1);
    EXPECT_EQ(PlanContraction(expr, kType, options), plan);
  }
}

TEST(PlannerTest, BeatsSweepingALatticeRowByRow) {
  const Expression expr = Lattice(7, 6);
  Path sweep = {{0, 1}};
  for (int last = 47; last > 0; --last) sweep.push_back({0, last});
  EXPECT_LT(Planned(expr).multiply_adds, Planned(expr, {.path = sweep}).multiply_adds / 2);
}

TEST(PlannerTest, TradesTimeForMemoryInALargeNetwork) {
  const Expression expr = FastOrSmall();
  const double least = Planned(expr, {.minimize = Objective::kSize}).peak_bytes;
  const double usual = Planned(expr).peak_bytes;
  ASSERT_LT(least, usual);
  const auto limit = static_cast<int64_t>(usual) - 1;
  EXPECT_LE(Planned(expr, {.memory_limit_bytes = limit, .may_slice = false}).peak_bytes, limit);
}

TEST(PlannerTest, CostsStayFiniteWhereDoublesOverflow) {
  const TreeCost cost = Planned(Lattice(24, 30'000), {.minimize = Objective::kFlops});
  EXPECT_GT(cost.multiply_adds, 1e100);
  EXPECT_TRUE(std::isfinite(cost.multiply_adds + cost.peak_bytes + cost.seconds));
}

TEST(PlannerTest, PlansTenThousandOperandsOnOneLabel) {
  const IntegerSubscripts star{std::vector<std::vector<int64_t>>(10'000, {0})};
  EXPECT_EQ(Planned(ParseUniform(star, 3)).multiply_adds, 3 * 9'999);
}

TEST(PlannerTest, NeverWorsensAKnownPlan) {
  const Expression expr = Lattice(9, 2);
  const Plan known = PlanContraction(expr, kType, {.search_trials = 12});
  const Plan again = PlanContraction(expr, kType, {}, {}, {.known = &known});
  const double seconds = Planned(expr, {.path = known.path}).seconds;
  EXPECT_LE(Planned(expr, {.path = again.path}).seconds, seconds * (1 + 1e-9));
  EXPECT_LE(seconds, Planned(expr).seconds * (1 + 1e-9));
}

TEST(PlannerTest, FollowsTheCallersPath) {
  const Expression expr = Parse("ij,jk,k,i->", {{64, 64}, {64, 64}, {64}, {64}});
  const auto follow = [&](const Path& path) {
    return PlanContraction(expr, kType, {.path = path}).path;
  };
  EXPECT_EQ(follow({{1, 0}, {0, 2}, {0, 1}}), (Path{{1, 0}, {0, 2}, {0, 1}}));
  EXPECT_EQ(follow({{0}, {0, 1}, {1, 2}, {0, 1}, {0}}), (Path{{1, 2}, {0, 2}, {0, 1}}));
  EXPECT_EQ(follow({{0, 1, 2}, {0, 1}}), (Path{{1, 2}, {0, 2}, {0, 1}}));
  EXPECT_EQ(PlanContraction(Parse("i", {{2}}), kType, {.path = Path{}}).path, Path{{0}});
}

TEST(PlannerTest, RefusesWrongOptions) {
  const Expression expr = Parse("i,i,i", {{2}, {2}, {2}});
  const std::vector<std::pair<PlanOptions, std::string>> cases = {
      {{.path = Path{{0, 1}}}, "leaves 2 tensors"},
      {{.path = Path{{0, 1}, {0, 2}}}, "step 1 of the path names position 2"},
      {{.path = Path{{-1, 1}}}, "position -1"},
      {{.path = Path{{1, 1}}}, "position 1 twice"},
      {{.path = Path(1)}, "is empty"},
      {{.search_seconds = NAN}, "seconds"},
      {{.search_seconds = -1}, "seconds"},
      {{.memory_limit_bytes = -1}, "negative"},
      {{.search_trials = -1}, "-1 trials"},
      {{.search_seconds = 1, .search_trials = 1}, "not both"},
      {{.constants = {3}}, "operand 3 is said to be constant"},
      {{.sliced = {{"i"}}}, "give the path too"},
      {{.path = Path{{0, 1, 2}}, .sliced = {{"j"}}}, "'j': the expression has no such label"},
      {{.path = Path{{0, 1, 2}}, .sliced = {{"i"}, {"i"}}}, "listed twice"},
      {{.path = Path{{0, 1, 2}}, .sliced = {{"i", 0}}}, "1 or more"},
  };
  for (const auto& wrong : cases) {
    EXPECT_THAT([&] { Planned(expr, wrong.first); },
                Fails(ErrorCode::kInvalidArgument, wrong.second));
  }
  EXPECT_THAT(
      [&] {
        Planned(expr, {.path = Path{{0, 1}, {0, 1}}, .memory_limit_bytes = 30, .may_slice = false});
      },
      Fails(ErrorCode::kResourceExhausted, "the given path needs 36 B"));
}

TEST(PlannerTest, ReportsProgressUntilCancelled) {
  std::vector<double> fractions;
  const CallContext context{
      .is_cancelled = [&] { return fractions.size() == 5; },
      .on_progress = [&](std::string_view, double fraction) { fractions.push_back(fraction); }};
  EXPECT_THAT([&] { PlanContraction(Lattice(10, 8), kType, {.search_seconds = 1000}, context); },
              Fails(ErrorCode::kCancelled));
  EXPECT_TRUE(std::ranges::is_sorted(fractions));
  EXPECT_GT(fractions.back(), 0);
}

}  // namespace
}  // namespace einloom
