// The tree, and the passes that read it: layout, cost and drawing.
#include "engine/einsum/tree.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "engine/einsum/cost.h"
#include "engine/einsum/drawing.h"
#include "engine/einsum/layout.h"
#include "engine/einsum/path.h"
#include "engine/einsum/planner.h"
#include "tests/engine/core/error_matcher.h"
#include "tests/engine/einsum/networks.h"

namespace einloom {
namespace {

using testing::HasSubstr;

const Plan kOnePair = {{{0, 1}}};

std::string Spell(const Expression& expr, const Labels& labels) {
  std::string text;
  for (const Label label : labels) text += expr.names[label];
  return text;
}

Plan LeftToRight(int operands) {
  Plan plan{{std::vector<int>(operands)}};
  std::iota(plan.path[0].begin(), plan.path[0].end(), 0);
  return plan;
}

TEST(PathTest, PositionsShiftAsInAList) {
  std::mt19937 random(1);
  for (int operands = 2; operands < 40; ++operands) {
    std::vector<int> list = LeftToRight(operands).path[0];
    Path path;
    Steps steps;
    while (list.size() > 1) {
      const size_t a = random() % list.size();
      const size_t b = (a + 1 + (random() % (list.size() - 1))) % list.size();
      path.push_back({static_cast<int>(a), static_cast<int>(b)});
      const PairStep step = steps.emplace_back(PairStep{list[a], list[b]});
      std::erase_if(list, [&](int tensor) { return tensor == step.left || tensor == step.right; });
      list.push_back(operands + static_cast<int>(steps.size()) - 1);
    }
    EXPECT_EQ(PathOfSteps(steps), path);
    EXPECT_EQ(PathOfSteps(StepsOfPath(path, operands)), path);
  }
}

TEST(TreeTest, ClassifiesLabelsWithoutDiagonalsOrBroadcasts) {
  const Expression expr = Parse("cmmkrn,cnks->cmn", {{2, 3, 3, 4, 5, 1}, {2, 6, 4, 7}});
  const EinsumTree tree = BuildTree(expr, kOnePair);
  EXPECT_EQ(Spell(expr, tree.nodes[0].labels), "cmkr");
  const auto [m, n, k, c, r] = ClassifyLabels(tree, 2);
  EXPECT_THAT(
      (std::vector{Spell(expr, m), Spell(expr, n), Spell(expr, k), Spell(expr, c), Spell(expr, r)}),
      testing::ElementsAre("m", "n", "k", "c", "rs"));
}

TEST(TreeTest, SumsALabelOnlyWhenNothingElseNeedsIt) {
  const Expression expr = Parse("s,s,s->", {{2}, {2}, {2}});
  const EinsumTree tree = BuildTree(expr, LeftToRight(3));
  EXPECT_EQ(ClassifyLabels(tree, 3).c, Labels{0});
  EXPECT_EQ(ClassifyLabels(tree, 4).k, Labels{0});
}

TEST(TreeTest, OneOperandHasARootOfItsOwn) {
  const Expression expr = Parse("abc->ca", {{2, 3, 4}});
  const EinsumTree tree = OptimizeLayout(BuildTree(expr, {{{0}}}));
  ASSERT_EQ(tree.nodes.size(), 2);
  EXPECT_EQ(tree.nodes[1].right, -1);
  EXPECT_EQ(Spell(expr, tree.nodes[0].permuted), "bca");
}

TEST(TreeTest, EveryPassTakesAChainOfAHundredThousand) {
  constexpr int kOperands = 100'000;
  IntegerSubscripts chain;
  for (int64_t i = 0; i < kOperands; ++i) chain.inputs.push_back({i, i + 1});
  const Expression expr = ParseUniform(chain, 2);
  const EinsumTree tree = OptimizeLayout(BuildTree(expr, LeftToRight(kOperands)));
  EXPECT_EQ(CostOf(expr, tree, DType::kFloat32).multiply_adds, 8 * (kOperands - 1));
  EXPECT_LT(DrawText(expr, tree, DType::kFloat32).size(), 500 * kOperands);
  EXPECT_EQ(PlanContraction(expr, DType::kFloat32).path.size(), kOperands - 1);
}

TEST(TreeTest, RefusesAnOrderTooLargeToDescribe) {
  IntegerSubscripts vectors;
  for (int64_t i = 0; i < 50'000; ++i) vectors.inputs.push_back({i});
  EXPECT_THAT([&] { BuildTree(ParseUniform(vectors, 1), LeftToRight(50'000)); },
              Fails(ErrorCode::kResourceExhausted, "too many"));
}

TEST(LayoutTest, PutsTheInnermostLabelOnTheLeft) {
  const Expression expr = Parse("ik,kj->ij", {{2, 3}, {3, 4}});
  const EinsumTree tree = OptimizeLayout(BuildTree(expr, kOnePair));
  EXPECT_EQ(tree.nodes[2].left, 1);
  EXPECT_TRUE(tree.nodes[0].permuted.empty());
  EXPECT_TRUE(tree.nodes[1].permuted.empty());
}

TEST(LayoutTest, KeepsAnInnermostBatchLabelInnermost) {
  const Expression expr = Parse("cbik,kjcb->bjic", {{2, 3, 4, 5}, {5, 6, 2, 3}});
  const EinsumTree tree = OptimizeLayout(BuildTree(expr, kOnePair));
  EXPECT_EQ(tree.nodes[2].left, 0);
  EXPECT_EQ(Spell(expr, tree.nodes[0].permuted), "bkic");
  EXPECT_EQ(Spell(expr, tree.nodes[1].permuted), "bjkc");
}

TEST(LayoutTest, PushesLayoutsFromTheRootDown) {
  const Expression expr = Parse("ij,jk,kl->li", {{2, 3}, {3, 4}, {4, 5}});
  const EinsumTree tree = OptimizeLayout(BuildTree(expr, LeftToRight(3)));
  EXPECT_EQ(Spell(expr, tree.nodes[3].labels), "ki");
  EXPECT_EQ(Spell(expr, tree.nodes[0].permuted), "ji");
  EXPECT_EQ(Spell(expr, tree.nodes[2].permuted), "lk");
}

TEST(LayoutTest, OnlyReordersLabels) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 300; ++trial) {
    const int operands = 1 + (trial % 7);
    const Expression expr = RandomExpression(operands, 0, random);
    const EinsumTree before = BuildTree(expr, LeftToRight(operands));
    const EinsumTree after = OptimizeLayout(before);
    EXPECT_EQ(after.nodes.back().labels, expr.output);
    for (size_t i = 0; i < after.nodes.size(); ++i) {
      const TreeNode& node = after.nodes[i];
      EXPECT_TRUE(!node.is_leaf() || node.labels == before.nodes[i].labels);
      EXPECT_TRUE(std::ranges::is_permutation(node.permuted.empty() ? node.labels : node.permuted,
                                              before.nodes[i].labels));
    }
  }
}

TEST(CostTest, CountsArithmeticAndLiveTensors) {
  const Expression expr = Parse("ab,bc,cd,de->ae", {{2, 3}, {3, 4}, {4, 5}, {5, 6}});
  const EinsumTree tree = BuildTree(expr, LeftToRight(4));
  const TreeCost cost = CostOf(expr, tree, DType::kFloat64);
  EXPECT_EQ(cost.multiply_adds, 24 + 40 + 60);
  constexpr int kFixed = 6 + 12 + 20 + 30 + 12;
  EXPECT_EQ(cost.peak_bytes, (kFixed + 8 + 10) * 8);
  EXPECT_EQ(CostOf(expr, tree, DType::kFloat16).peak_bytes, (kFixed * 2) + ((12 + 10 + 30) * 4));
}

TEST(CostTest, TimeFollowsTheRates) {
  const Expression expr = Parse("ik,kj->ij", {{2, 3}, {3, 4}});
  const CostRates rates{.multiply_adds_per_second = 1,
                        .memory_bytes_per_second = 1,
                        .cache_bytes_per_second = 2,
                        .cache_bytes = 70,
                        .seconds_per_step = 1000};
  EXPECT_EQ(CostOf(expr, BuildTree(expr, kOnePair), DType::kComplex64, {}, rates).seconds,
            1000 + (24 * 4) + (48 / 2.0) + 96 + (64 / 2.0));
}

TEST(DrawingTest, ShowsClassesCostsAndPermutes) {
  const Expression expr = Parse("ij,jk,kl->li", {{2, 3}, {3, 4}, {4, 5}});
  EXPECT_EQ(DrawText(expr, OptimizeLayout(BuildTree(expr, LeftToRight(3))), DType::kFloat32),
            "ij,jk,kl->li 2x3,3x4,4x5 float32\n"
            "step 1 [li] 5x2  M[i] N[l] K[k]  40 multiply-adds, 40 B\n"
            "├─ step 0 [ki] 4x2  M[i] N[k] K[j]  24 multiply-adds, 32 B\n"
            "│  ├─ operand 0 [ij] 2x3  permute to [ji]\n"
            "│  └─ operand 1 [jk] 3x4  permute to [kj]\n"
            "└─ operand 2 [kl] 4x5  permute to [lk]\n"
            "total: 64 multiply-adds, peak memory 224 B\n");
}

TEST(DrawingTest, NamesStayText) {
  Expression expr = Parse("ab,b", {{2, 3}, {3}});
  expr.names = {"\"\\N&lt;", "\x1b\xc2\x85\xff"};
  const EinsumTree tree = BuildTree(expr, kOnePair);
  EXPECT_THAT(DrawText(expr, tree, DType::kBool), HasSubstr("[\"\\N&lt; <U+001B><U+0085><0xFF>]"));
  const std::string dot = DrawDot(expr, tree, DType::kBool);
  EXPECT_THAT(dot, HasSubstr(R"(n2 [label="step 0 [\"\\N&amp;lt;] 2\n)"));
  EXPECT_THAT(dot, HasSubstr("n2 -> n1;"));
}

}  // namespace
}  // namespace einloom
