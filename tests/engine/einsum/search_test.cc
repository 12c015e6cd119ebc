#include "engine/einsum/search.h"

#include <gmock/gmock.h>

#include <csignal>
#include <cstdlib>

#include "engine/einsum/anneal.h"
#include "engine/einsum/bisect.h"
#include "engine/einsum/edge_sets.h"
#include "engine/einsum/elimination_search.h"
#include "engine/einsum/greedy_search.h"
#include "engine/einsum/planner.h"
#include "engine/einsum/reconfigure.h"
#include "engine/einsum/simplify.h"
#include "engine/einsum/slices.h"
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
    for (const auto kind : {StartingTree::kSweep, StartingTree::kPartition, StartingTree::kGreedy,
                            StartingTree::kElimination}) {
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

TEST_F(SearchTest, OnlySummedEdgesOfThreeOperandsCountAsShared) {
  const std::vector<Shape> shapes(3, {2, 2});
  EXPECT_TRUE(HasSharedEdges(MakeNetwork(Parse("ab,ac,ad->bcd", shapes), false)));
  EXPECT_FALSE(HasSharedEdges(MakeNetwork(Parse("ab,ac,ad->a", shapes), false)));
  EXPECT_FALSE(HasSharedEdges(MakeNetwork(Lattice(4, 2), false)));
}

TEST_F(SearchTest, EliminationAddsNoFillWhereNoneIsNeeded) {
  // Each new variable is joined to three that are all joined already, so the treewidth is 3.
  std::vector<std::vector<int64_t>> triangles = {{0, 1, 2}};
  IntegerSubscripts subscripts{{{0, 1}, {1, 2}, {0, 2}}, std::vector<int64_t>()};
  for (int64_t variable = 3; variable < 300; ++variable) {
    std::vector<int64_t> triangle = triangles[shapes_() % triangles.size()];
    for (const int64_t other : triangle) subscripts.inputs.push_back({variable, other});
    triangle[shapes_() % 3] = variable;
    triangles.push_back(triangle);
  }
  const Network network = MakeNetwork(ParseUniform(subscripts, 5), false);
  for (const double noise : {0.0, 1.0}) {
    const Steps steps =
        EliminationSearch(network, {1'000'000'000, noise}, trial_.random, trial_.effort);
    ASSERT_THAT(steps, testing::SizeIs(network.operands.size() - 1));
    for (const SearchNode& node : MakeSearchTree(network, steps).nodes)
      EXPECT_LE(node.multiply_adds, 5 * 5 * 5 * 5);
  }
}

TEST_F(SearchTest, EliminationGivesUpWhenItsWorkRunsOut) {
  const Network network = MakeNetwork(BandedModel(2000, 1000, shapes_), false);
  EXPECT_THAT(EliminationSearch(network, {1'000'000}, trial_.random, trial_.effort),
              testing::IsEmpty());
  EXPECT_LT(trial_.effort.spent(), 2'000'000);
}

TEST_F(SearchTest, EliminationIsLinearThoughAllOperandsShareAnEdge) {
  constexpr int64_t kOperands = 20'000;
  IntegerSubscripts subscripts{.output = std::vector<int64_t>()};
  for (int64_t i = 1; i <= kOperands; ++i) subscripts.inputs.push_back({0, i, i + 1});
  const Network network = MakeNetwork(ParseUniform(subscripts, 2), false);
  const Steps steps = EliminationSearch(network, {2000 * kOperands}, trial_.random, trial_.effort);
  EXPECT_LE(Score(network, steps), 16 * kOperands);
}

TEST_F(SearchTest, TheDefaultSearchFindsANarrowOrderOfAGraphicalModelEachTime) {
  const Network network = MakeNetwork(BandedModel(400, 24, shapes_), false);
  const double eliminated =
      Score(network, EliminationSearch(network, {1'000'000'000}, trial_.random, trial_.effort));
  const Candidate found = Search(network, scorer_, nullptr, {}, {});
  EXPECT_LE(found.score, std::min(eliminated, 400 * 0x1p24));
  EXPECT_EQ(PathOfSteps(Search(network, scorer_, nullptr, {.threads = 2}, {}).steps),
            PathOfSteps(found.steps));
}

TEST_F(SearchTest, ACallersPathStartsASearchThatNeverEndsWorse) {
  const Expression expr = RandomRegular(80, 2, shapes_);
  const auto cost = [&](const Plan& plan) {
    return CostOf(expr, BuildTree(expr, plan), kType, plan.sliced).multiply_adds;
  };
  const Path poor(79, {0, 1});
  const Path good =
      PlanContraction(expr, kType, {.minimize = Objective::kFlops, .search_trials = 16}).path;
  const std::vector<NamedSlice> one_label = {{expr.names[0]}};
  for (const auto& sliced : {std::vector<NamedSlice>(), one_label}) {
    for (const int64_t limit : {0, 1 << 15}) {
      PlanOptions options{.path = good,
                          .minimize = Objective::kFlops,
                          .memory_limit_bytes = limit,
                          .sliced = sliced};
      const double followed = cost(PlanContraction(expr, kType, options));
      options.search_trials = 1;
      const Plan found = PlanContraction(expr, kType, options);
      EXPECT_LE(cost(found), followed);
      EXPECT_TRUE(FitsMemoryLimit(PeakBytes(expr, found, kType), options));
      EXPECT_THAT(found.sliced, testing::IsSupersetOf(ResolveSlicing(expr, sliced)));
    }
    EXPECT_LT(
        cost(PlanContraction(expr, kType, {.path = poor, .sliced = sliced, .search_trials = 4})),
        cost({poor}) / 1000);
  }
  EXPECT_LT(cost(PlanContraction(expr, kType, {.path = poor, .search_seconds = 0.01})),
            cost({poor}) / 1000);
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
