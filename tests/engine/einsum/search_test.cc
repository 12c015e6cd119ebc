#include "engine/einsum/search.h"

#include <gmock/gmock.h>

#include <csignal>
#include <cstdlib>

#include "engine/einsum/anneal.h"
#include "engine/einsum/bisect.h"
#include "engine/einsum/edge_sets.h"
#include "engine/einsum/greedy_search.h"
#include "engine/einsum/planner.h"
#include "engine/einsum/reconfigure.h"
#include "engine/einsum/simplify.h"
#include "tests/engine/einsum/networks.h"

namespace einloom {
namespace {

constexpr DType kType = DType::kFloat32;

class SearchTest : public testing::Test {
 protected:
  // Going through a path refuses steps that don't use each tensor once.
  double Score(const Network& network, const Steps& steps) {
    const auto operands = static_cast<int>(network.operands.size());
    return Assess(network, StepsOfPath(PathOfSteps(steps), operands), scorer_, trial_.effort).score;
  }

  Steps Greedy(const Network& network) {
    return GreedySearch(network, {}, trial_.random, trial_.effort);
  }

  const Scorer scorer_{Objective::kFlops, TimeModel(kType)};
  SearchTrial trial_{.random = Random(1), .effort = Effort([] {})};
  std::mt19937 shapes_{5};
};

TEST_F(SearchTest, EveryKindOfTreeContractsEveryKindOfNetwork) {
  for (int operands = 2; operands < 120; operands += 3) {
    const Network network = MakeNetwork(RandomExpression(operands, 0, shapes_), operands % 2 == 0);
    for (const auto kind :
         {StartingTree::kSweep, StartingTree::kPartition, StartingTree::kGreedy}) {
      const Candidate tree = BestOfKind(kind, network, scorer_, 0, trial_);
      EXPECT_NEAR(Score(network, tree.steps), tree.score, tree.score * 1e-12);
    }
    const Simplified simplified = Simplify(network);
    EXPECT_GT(Score(network, simplified.Expand(Greedy(simplified.network))), 0);
  }
}

TEST_F(SearchTest, ColdAnnealingAndReconfigurationNeverRaiseTheScore) {
  for (int round = 0; round < 50; ++round) {
    const Network network = MakeNetwork(RandomExpression(20, 1, shapes_), false);
    const Steps hot =
        Anneal(network, scorer_, Greedy(network), {100'000, 5, 5}, trial_.random, trial_.effort);
    const double score = Score(network, hot);
    EXPECT_LE(Score(network, Anneal(network, scorer_, hot, {100'000, 1e-12, 1e-12}, trial_.random,
                                    trial_.effort)),
              score);
    EXPECT_LE(
        Score(network, Reconfigure(network, scorer_, hot, 300'000, trial_.random, trial_.effort)),
        score);
  }
}

TEST_F(SearchTest, BitsAndListsMeasureARotationAsRebuildingTheTreeDoes) {
  for (int round = 0; round < 100; ++round) {
    const Network network = MakeNetwork(RandomExpression(4, 1, shapes_), false);
    const SearchTree before = MakeSearchTree(network, {{0, 1}, {4, 2}, {5, 3}});
    const SearchTree after = MakeSearchTree(network, {{0, 2}, {4, 1}, {5, 3}});
    const auto expected = testing::FieldsAre(after.nodes[4].size, after.nodes[4].multiply_adds,
                                             after.nodes[5].multiply_adds);
    EXPECT_THAT(EdgeBits(network, before).Measure({0, 1, 2, 5}), expected);
    EXPECT_THAT(EdgeLists(network, before).Measure({0, 1, 2, 5}), expected);
  }
}

TEST_F(SearchTest, SimplifyingAbsorbsVectorsAndMatricesButNoConstantIntoAVariable) {
  std::vector<Shape> shapes(4, {2, 2, 2});
  shapes.insert(shapes.end(), {{2, 2}, {2}});
  Network network = MakeNetwork(Parse("abc,ade,bdf,cex,xf,a->", shapes), false);
  EXPECT_THAT(Simplify(network).tensors, testing::SizeIs(4));
  network.varies[5] = 0;
  EXPECT_THAT(Simplify(network).tensors, testing::Contains(5));
}

TEST_F(SearchTest, ASweepCrossesALatticeWithAStraightFront) {
  const Network network = MakeNetwork(Lattice(20, 2), false);
  const Candidate sweep = BestOfKind(StartingTree::kSweep, network, scorer_, 10'000'000, trial_);
  EXPECT_LE(sweep.peak, 2 * 0x1p21);
}

TEST_F(SearchTest, MetisFindsTheBridgeAndLeavesTheProcessAlone) {
  ASSERT_TRUE(CanBisect());
  struct sigaction ours = {};
  ours.sa_handler = SIG_IGN;
  ours.sa_flags = SA_RESTART;
  struct sigaction before = {};
  sigaction(SIGTERM, &ours, &before);
  // NOLINTBEGIN(cert-*,concurrency-mt-unsafe): this is the state that METIS must not touch.
  std::srand(7);
  const int expected = std::rand();
  std::srand(7);
  WeightedGraph triangles{
      {0, 2, 4, 7, 10, 12, 14}, {1, 2, 0, 2, 0, 1, 3, 2, 4, 5, 3, 5, 3, 4}, std::vector(14, 1)};
  const std::vector<int32_t> sides = Bisect(triangles, 0.1, 1);
  EXPECT_EQ(std::rand(), expected);
  // NOLINTEND(cert-*,concurrency-mt-unsafe)
  sigaction(SIGTERM, &before, &ours);
  EXPECT_NE(ours.sa_flags & SA_RESTART, 0);
  const int32_t side = sides[0];
  EXPECT_THAT(sides, testing::ElementsAre(side, side, side, 1 - side, 1 - side, 1 - side));
}

TEST_F(SearchTest, ASeedAndANumberOfTrialsFixThePlanOnAnyThreads) {
  const Expression expr = RandomRegular(120, 2, shapes_);
  const auto plan = [&](uint64_t seed, int threads) {
    return PlanContraction(expr, kType,
                           {.memory_limit_bytes = 1 << 18, .seed = seed, .search_trials = 10}, {},
                           {threads});
  };
  const Plan first = plan(1, 1);
  EXPECT_THAT(first.sliced, testing::Not(testing::IsEmpty()));
  EXPECT_EQ(plan(1, 2), first);
  EXPECT_NE(plan(2, 2), first);
}

TEST_F(SearchTest, OneTrialIsNoWorseThanGreedyAndManyAreFarBetter) {
  const Network network = MakeNetwork(RandomRegular(150, 2, shapes_), false);
  Random random;
  const double greedy = Score(network, GreedySearch(network, {}, random, trial_.effort));
  EXPECT_LE(Search(network, scorer_, nullptr, {.trials = 1}, {}).score, greedy);
  EXPECT_LT(Search(network, scorer_, nullptr, {.trials = 16}, {}).score, greedy / 30);
}

TEST_F(SearchTest, ConstantsAreMultipliedWithEachOtherFirst) {
  const Expression expr = Parse("ij,jk,k->i", {{8, 64}, {64, 64}, {64}});
  EXPECT_EQ(PlanContraction(expr, kType).path.front(), (std::vector{1, 2}));
  EXPECT_EQ(PlanContraction(expr, kType, {.constants = {0, 1}}).path.front(), (std::vector{0, 1}));
}

}  // namespace
}  // namespace einloom
