#include <gmock/gmock.h>

#include <string>

#include "engine/einsum/cost.h"
#include "engine/einsum/drawing.h"
#include "engine/einsum/path.h"
#include "engine/einsum/planner.h"
#include "engine/einsum/slices.h"
#include "tests/engine/core/error_matcher.h"
#include "tests/engine/einsum/networks.h"

namespace einloom {
namespace {

constexpr DType kType = DType::kFloat32;

TreeCost CostOfPlan(const Expression& expr, const Plan& plan) {
  return CostOf(expr, BuildTree(expr, plan), kType, plan.sliced);
}

Expression Tetrahedron(int64_t extent) {
  return Parse("abc,ade,bdf,cef->", std::vector(4, Shape(3, extent)));
}

// The bytes that a refusal says are needed, or 0 if there is none.
int64_t LeastLimit(const Expression& expr, DType dtype, const PlanOptions& options) {
  try {
    PlanContraction(expr, dtype, options);
  } catch (const Error& error) {
    const std::string message = error.what();
    return std::stoll(message.substr(message.find('(') + 1));
  }
  return 0;
}

TEST(SlicedCostTest, CountsWhatIsRepeatedAndWhatIsKept) {
  // (ab,bc) has no e and is kept. (de,ef) has it. Their product lacks it, and is made 4 times.
  const Expression expr =
      Parse("ab,bc,de,ef,cd,f->a", {{2, 3}, {3, 5}, {7, 10}, {10, 11}, {5, 7}, {11}});
  const Plan plan{PathOfSteps({{0, 1}, {2, 3}, {7, 4}, {8, 6}, {9, 5}}),
                  ResolveSlicing(expr, std::vector<NamedSlice>{{"e", 3}})};
  const double repeated = (5 * 7 * 11) + (2 * 5 * 11) + (2 * 11);
  const TreeCost cost = CostOfPlan(expr, plan);
  EXPECT_EQ(SliceCount(expr, plan.sliced), 4);
  EXPECT_EQ(cost.multiply_adds, (2 * 3 * 5) + (7 * 10 * 11) + (4 * repeated));
  EXPECT_EQ(cost.extra_multiply_adds, 3 * repeated);
  EXPECT_EQ(cost.peak_bytes, FixedBytes(expr, kType) + (4 * ((2 * 5) + (7 * 11) + (5 * 11))));
  EXPECT_THAT(DrawText(expr, BuildTree(expr, plan), kType, plan.sliced),
              testing::HasSubstr("4 slices: e by 3 of 10\nextra work: 1551 multiply-adds"));
}

TEST(SlicerTest, CutsLargeLabelsInBlocksAtNextToNoCost) {
  for (const int64_t extent : {96, 101}) {
    const Expression expr = Tetrahedron(extent);
    const Plan plan = PlanContraction(expr, kType, {.memory_limit_bytes = 64 << 20});
    const TreeCost cost = CostOfPlan(expr, plan);
    EXPECT_LE(cost.peak_bytes, 64 << 20);
    EXPECT_LT(cost.extra_multiply_adds, cost.multiply_adds / 100);
    EXPECT_THAT(SliceCount(expr, plan.sliced), testing::AllOf(testing::Gt(1), testing::Lt(1000)));
  }
}

TEST(SlicerTest, MeetsEveryLimitFromTheLeastThatItQuotes) {
  std::mt19937 random(6);
  int sliced = 0;
  for (int round = 0; round < 60; ++round) {
    SCOPED_TRACE(round);
    const DType dtype = round % 7 < 3 ? DType::kFloat16 : kType;
    const Expression expr = round % 2 == 0 ? RandomExpression(3 + round / 3, 1, random)
                                           : RandomRegular(4 + round / 4 * 2, 3, random);
    PlanOptions options{.minimize = static_cast<Objective>(round % 3), .search_trials = 4};
    const Plan whole = PlanContraction(expr, dtype, options);
    if (round % 5 == 0) options.path = whole.path;
    options.memory_limit_bytes = round % 4 < 2 ? 1 : static_cast<int64_t>(FixedBytes(expr, dtype));
    const int64_t least = LeastLimit(expr, dtype, options);
    ASSERT_GT(least, options.memory_limit_bytes);
    for (const int64_t limit :
         {least, (least + static_cast<int64_t>(PeakBytes(expr, whole, dtype))) / 2}) {
      options.memory_limit_bytes = limit;
      const Plan plan = PlanContraction(expr, dtype, options);
      EXPECT_NO_THROW(CheckSlicing(expr, plan.sliced));
      EXPECT_LE(PeakBytes(expr, plan, dtype), limit);
      sliced += plan.sliced.empty() ? 0 : 1;
    }
  }
  EXPECT_GT(sliced, 60);
}

TEST(SlicerTest, RefusesWhatWouldTakeTooManySlices) {
  EXPECT_THAT(
      [] {
        PlanContraction(Lattice(16, 1000), kType,
                        {.memory_limit_bytes = int64_t{1} << 52, .search_trials = 4});
      },
      Fails(ErrorCode::kResourceExhausted, "even sliced, the contraction needs"));
  const Expression expr = Parse("a,b,c,d->", std::vector<Shape>(4, {(1 << 16) + 1}));
  EXPECT_THAT([&] { ResolveSlicing(expr, std::vector<NamedSlice>{{"a"}, {"b"}, {"c"}, {"d"}}); },
              Fails(ErrorCode::kInvalidArgument, "over 2^62 slices"));
  EXPECT_THAT(
      [&] {
        ResolveSlicing(expr, std::vector<NamedSlice>{{"a", 2}, {"b", 2}, {"c", 2}, {"d", 2}});
      },
      Fails(ErrorCode::kInvalidArgument, "at most 3 labels"));
}

TEST(SlicerTest, KeepsTheCallersSlicesFirstAndAddsOthers) {
  const Expression expr = Tetrahedron(32);
  const PlanOptions options{
      .path = Path{{0, 1}, {0, 2}, {0, 1}}, .memory_limit_bytes = 1 << 20, .sliced = {{"b", 16}}};
  const Plan plan = PlanContraction(expr, kType, options);
  ASSERT_GT(plan.sliced.size(), 1);
  EXPECT_EQ(NameSlicing(expr, plan.sliced).front(), options.sliced.front());
  EXPECT_LE(PeakBytes(expr, plan, kType), 1 << 20);
}

TEST(SlicerTest, ChoosingTheOrderWithTheSlicesBeatsSlicingTheBestOrder) {
  const Expression expr = Lattice(12, 4);
  PlanOptions options{.minimize = Objective::kFlops, .search_trials = 12};
  const Path best = PlanContraction(expr, kType, options).path;
  options.memory_limit_bytes = 4 << 20;
  const double together = CostOfPlan(expr, PlanContraction(expr, kType, options)).multiply_adds;
  options.path = best;
  options.search_trials = 0;
  EXPECT_LT(together, CostOfPlan(expr, PlanContraction(expr, kType, options)).multiply_adds / 2);
}

}  // namespace
}  // namespace einloom
