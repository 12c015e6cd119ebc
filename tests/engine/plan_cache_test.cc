#include "engine/contract/plan_cache.h"

#include <gmock/gmock.h>

#include <bit>
#include <thread>

#include "engine/einsum/cost.h"
#include "engine/einsum/planner.h"
#include "tests/engine/core/error_matcher.h"
#include "tests/engine/einsum/networks.h"
#include "tests/engine/store/store_fixture.h"

namespace einloom {
namespace {

constexpr DType kType = DType::kFloat32;

Expression Chain(const std::string& text = "ij,jk,k->i", int64_t rows = 8) {
  return Parse(text, {{rows, 9}, {9, 10}, {10}});
}

class PlanCacheTest : public StoreFixture {
 protected:
  PlanCache Restart() {
    return {path, [this](const std::string& warning) { warnings.push_back(warning); }};
  }

  // Stores a plan for the fewest multiply-adds as a planner without elimination orders did.
  void StoreEarlier(const Expression& expr, const Plan& plan, float seconds) {
    std::vector<int64_t> key = {2, static_cast<int64_t>(kType), 1, 0, 0, 0, 0};
    const auto append = [&](const auto& list) {
      key.push_back(std::ssize(list));
      key.insert(key.end(), list.begin(), list.end());
    };
    append(expr.extents);
    append(expr.output);
    std::ranges::for_each(expr.inputs, append);
    std::vector<int32_t> words = {std::bit_cast<int32_t>(seconds)};
    for (const auto& step : plan.path) words.insert(words.end(), step.begin(), step.end());
    Store(path).Put("plan", ToHex(DigestOf(std::as_bytes(std::span(key)))), "",
                    std::string(reinterpret_cast<const char*>(words.data()), 4 * words.size()));
  }

  std::vector<std::string> warnings;
};

TEST_F(PlanCacheTest, KeysIgnoreNamesAndNothingElse) {
  PlanCache cache("", nullptr);
  EXPECT_FALSE(cache.Get(Chain(), kType).cached);
  EXPECT_TRUE(cache.Get(Chain("z×,×a,a"), kType, {.optimize_layout = false}).cached);
  EXPECT_FALSE(cache.Get(Chain("ij,jk,k->j"), kType).cached);
  EXPECT_FALSE(cache.Get(Chain("ij,jk,k->i", 7), kType).cached);
  EXPECT_FALSE(cache.Get(Chain(), DType::kFloat64).cached);
  EXPECT_FALSE(cache.Get(Chain(), kType, {.minimize = Objective::kFlops}).cached);
  EXPECT_EQ(cache.Clear(), 5);
  EXPECT_FALSE(cache.Get(Chain(), kType).cached);
}

TEST_F(PlanCacheTest, NearSizesShareASearchWhicheverCameFirst) {
  const auto chain = [](int64_t size) {
    return Parse("ab,bc,cd,de,ef,fg,gh->ah",
                 {{3, size}, {size, 9}, {9, 40}, {40, size}, {size, 2}, {2, 50}, {50, 7}});
  };
  PlanCache cache = Restart();
  EXPECT_FALSE(cache.Get(chain(97), kType).cached);
  EXPECT_THAT(cache.Get(chain(101), kType),
              testing::FieldsAre(PlanCache("", nullptr).Get(chain(101), kType).plan, true));
  EXPECT_TRUE(Restart().Get(chain(93), kType).cached);
  EXPECT_FALSE(cache.Get(chain(130), kType).cached);
  EXPECT_FALSE(cache.Get(chain(101), kType, {.minimize = Objective::kFlops}).cached);
}

TEST_F(PlanCacheTest, AQuickPlanMaySkipTheStore) {
  PlanCache cache = Restart();
  cache.SkipQuickPlans();
  EXPECT_EQ(cache.Get(Chain(), kType).plan, PlanCache("", nullptr).Get(Chain(), kType).plan);
  EXPECT_TRUE(cache.List().empty());
  cache.Get(Lattice(4, 2), kType);
  EXPECT_TRUE(Restart().Get(Lattice(4, 2), kType).cached);
}

TEST_F(PlanCacheTest, PlansSurviveARestartUntilCleared) {
  for (const Expression& expr : {Parse("ii", {{2, 2}}), Lattice(4, 2), Chain()}) {
    const Plan plan = Restart().Get(expr, kType).plan;
    EXPECT_THAT(Restart().Get(expr, kType), testing::FieldsAre(plan, true));
  }
  PlanCache cache = Restart();
  EXPECT_TRUE(cache.Get(Chain(), kType).cached);
  EXPECT_EQ(cache.List().at(0).description, "ij,jk,k->i 8x9,9x10,10 float32");
  EXPECT_EQ(cache.Clear(), 3);
  EXPECT_FALSE(Restart().Get(Chain(), kType).cached);
  EXPECT_THAT(warnings, testing::IsEmpty());
}

TEST_F(PlanCacheTest, KeepsSlicesAndNeverGivesThemToACallerWhoCannotUseThem) {
  const Expression expr = Parse("abc,ade,bdf,cef->", std::vector<Shape>(4, {100, 100, 100}));
  const PlanOptions options{.memory_limit_bytes = 40 << 20};
  const Plan plan = Restart().Get(expr, kType, options).plan;
  EXPECT_THAT(plan.sliced, testing::Not(testing::IsEmpty()));
  EXPECT_THAT(Restart().Get(expr, kType, options), testing::FieldsAre(plan, true));
  EXPECT_THAT(
      [&] { Restart().Get(expr, kType, {.memory_limit_bytes = 40 << 20, .may_slice = false}); },
      Fails(ErrorCode::kResourceExhausted));
}

TEST_F(PlanCacheTest, AStoppedSearchLeavesItsBestPlanToTheNext) {
  std::mt19937 random(1);
  const Expression expr = RandomRegular(60, 2, random);
  PlanCache cache = Restart();
  const CallContext context{.is_cancelled = [&] { return cache.size() > 0; }};
  EXPECT_THAT([&] { cache.Get(expr, kType, {.search_seconds = 1000}, context); },
              Fails(ErrorCode::kCancelled));
  EXPECT_THAT(Restart().List(), testing::SizeIs(1));
  EXPECT_FALSE(Restart().Get(expr, kType).cached);
  EXPECT_TRUE(Restart().Get(expr, kType).cached);
}

TEST_F(PlanCacheTest, ATightLimitDoesNotDisplaceTheBestPlan) {
  const Expression expr = FastOrSmall();
  const Plan best = Restart().Get(expr, kType).plan;
  const auto peak = static_cast<int64_t>(PeakBytes(expr, best, kType));
  const PlanOptions tight{.memory_limit_bytes = peak - 1};
  const PlanCache::Found forced = Restart().Get(expr, kType, tight);
  EXPECT_FALSE(forced.cached);
  EXPECT_LT(PeakBytes(expr, forced.plan, kType), peak);
  EXPECT_THAT(Restart().Get(expr, kType, tight), testing::FieldsAre(forced.plan, true));
  EXPECT_THAT(Restart().Get(expr, kType, {.memory_limit_bytes = peak}),
              testing::FieldsAre(best, true));
  EXPECT_THAT([&] { Restart().Get(expr, kType, {.memory_limit_bytes = 1}); },
              Fails(ErrorCode::kResourceExhausted));
}

TEST_F(PlanCacheTest, ALongerSearchIsDoneOnceAndKept) {
  const Expression expr = Lattice(9, 2);
  Restart().Get(expr, kType);
  const PlanCache::Found longer = Restart().Get(expr, kType, {.search_seconds = 0.05});
  EXPECT_FALSE(longer.cached);
  EXPECT_THAT(Restart().Get(expr, kType), testing::FieldsAre(longer.plan, true));
  EXPECT_TRUE(Restart().Get(expr, kType, {.search_seconds = 0.05}).cached);
}

TEST_F(PlanCacheTest, AnEarlierPlanServesUnlessEliminationMayBeatIt) {
  const PlanOptions options{.minimize = Objective::kFlops};
  const Plan in_order{Path(15, {0, 1})};
  StoreEarlier(Lattice(4, 2), in_order, 0);
  EXPECT_THAT(Restart().Get(Lattice(4, 2), kType, options), testing::FieldsAre(in_order, true));

  std::mt19937 random(1);
  const Expression model = BandedModel(100, 20, random);
  const auto cost = [&](const Plan& plan) {
    return CostOf(model, BuildTree(model, plan), kType).multiply_adds;
  };
  const Plan poor{Path(399, {0, 1})};
  const Plan usual = PlanContraction(model, kType, options);
  for (const float seconds : {0.0F, 60.0F}) {
    Restart().Clear();
    StoreEarlier(model, poor, seconds);
    EXPECT_LT(cost(Restart().Get(model, kType, options).plan), cost(poor) / 1000);
    EXPECT_TRUE(Restart().Get(model, kType, options).cached);
  }
  const Plan good =
      PlanContraction(model, kType, {.minimize = Objective::kFlops, .search_trials = 24});
  ASSERT_LT(cost(good), cost(usual));
  Restart().Clear();
  StoreEarlier(model, good, 60);
  EXPECT_LE(cost(Restart().Get(model, kType, options).plan), cost(good));
}

TEST_F(PlanCacheTest, ACallersPathBypassesIt) {
  const Path poor = {{0, 1}, {0, 1}};
  PlanCache cache = Restart();
  EXPECT_THAT(cache.Get(Chain(), kType, {.path = poor}), testing::FieldsAre(Plan{poor}, false));
  EXPECT_TRUE(cache.List().empty());
}

TEST_F(PlanCacheTest, AStoredValueThatIsNoPathIsMadeAgain) {
  const Plan plan = Restart().Get(Chain(), kType).plan;
  const CacheEntry entry = Restart().List().at(0);
  for (const std::string& value : {std::string("short"), std::string(entry.bytes, '\1')}) {
    Store(path).Put(entry.kind, entry.key, "", value);
    EXPECT_THAT(Restart().Get(Chain(), kType), testing::FieldsAre(plan, false));
    EXPECT_TRUE(Restart().Get(Chain(), kType).cached);
  }
}

TEST_F(PlanCacheTest, WorksOnWithOneWarningWhenTheStoreCannotBeWritten) {
  WriteFile("");
  path += "/inside-a-file.db";
  PlanCache cache = Restart();
  EXPECT_FALSE(cache.Get(Chain(), kType).cached);
  EXPECT_FALSE(cache.Get(Chain(), DType::kInt8).cached);
  EXPECT_TRUE(cache.Get(Chain(), kType).cached);
  EXPECT_THAT(warnings, testing::ElementsAre(testing::HasSubstr(path)));
}

TEST_F(PlanCacheTest, MemoryKeepsOnlyRecentPlans) {
  PlanCache cache("", nullptr, 4096);
  for (int rows = 9; rows < 100; ++rows) {
    cache.Get(Chain("ij,jk,k->i", rows), kType);
    EXPECT_EQ(cache.Get(Chain(), kType).cached, rows > 9);
  }
  EXPECT_LT(cache.List().size(), 10);
}

TEST_F(PlanCacheTest, ThreadsShareIt) {
  PlanCache cache = Restart();
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int rows = 1; rows <= 50; ++rows) cache.Get(Chain("ij,jk,k->i", rows), kType);
    });
  }
  threads.clear();
  EXPECT_EQ(Restart().List().size(), 50);
  EXPECT_THAT(warnings, testing::IsEmpty());
}

}  // namespace
}  // namespace einloom
