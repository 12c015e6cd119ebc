#include "engine/contract/lower_tree.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <string>

#include "engine/einsum/layout.h"
#include "engine/exec/executor.h"
#include "tests/engine/steps/random_product.h"

namespace einloom::testing {
namespace {

using ::testing::HasSubstr;

struct Job {
  Job(const std::string& text, const std::vector<Shape>& shapes, const Path& path)
      : expr(ParseEinsum(text, shapes)), tree(OptimizeLayout(BuildTree(expr, {path}))) {
    std::mt19937_64 random(1);
    for (const Shape& shape : shapes) {
      operands.push_back(GuardedTensor(DType::kFloat64, shape, RowMajorStrides(shape), random));
      call.operands.push_back({DType::kFloat64, RowMajorStrides(shape)});
    }
    call.compute_dtype = call.result_dtype = DType::kFloat64;
    call.result_strides = RowMajorStrides(ShapeOf(expr, expr.output));
  }

  Program ProgramFor(Isa isa, int threads) const {
    return LowerTree(expr, tree, call, {isa, threads, Machine()});
  }

  std::vector<Number> Run(const Program& program) const {
    std::vector<const void*> data;
    data.reserve(operands.size());
    for (const Tensor& operand : operands) data.push_back(operand.data);
    const Tensor result = AllocateTensor(DType::kFloat64, ShapeOf(expr, expr.output));
    std::fill_n(static_cast<double*>(result.data), ElementCount(result.shape), -1);
    MemoryBudget budget;
    RunProgram(program, {data, {&result.data, 1}}, budget);
    return ElementsOf(result);
  }

  Expression expr;
  EinsumTree tree;
  CallLayout call;
  std::vector<Tensor> operands;
};

TEST(LowerTreeTest, AChainAlternatesBetweenTwoBuffers) {
  const Job job("ab,bc,cd,de,ef,fg->ag", std::vector<Shape>(6, {16, 16}),
                {{0, 1}, {0, 4}, {0, 3}, {0, 2}, {0, 1}});
  EXPECT_EQ(job.ProgramFor(ChooseIsa(""), 1).workspace_bytes, 2 * 16 * 16 * 8);
}

TEST(LowerTreeTest, APermutedOperandCostsNoPassOfItsOwn) {
  const Job job("dbea,ec->abcd", {{9, 10, 11, 12}, {11, 13}}, {{0, 1}});
  const Program program = job.ProgramFor(ChooseIsa(""), 1);
  EXPECT_EQ(program.steps.size(), 1U);
  EXPECT_EQ(program.workspace_bytes, 0);
}

TEST(LowerTreeTest, SmallIndependentSubtreesRunSideBySide) {
  // Two chains of 12 products, which meet at the root.
  std::string text;
  Path path;
  for (int i = 0; i < 26; ++i) {
    text += {static_cast<char>('a' + i), static_cast<char>('a' + (i + 1) % 26), i < 25 ? ',' : ' '};
  }
  for (int left = 26, step = 0; left > 1; --left, ++step) {
    path.push_back({0, step == 0 || step == 12 ? 1 : left - 1});
  }
  Job job(text, std::vector<Shape>(26, {40, 40}), path);
  // Rotations of the identity keep the products exact.
  for (const Tensor& operand : job.operands) {
    for (int i = 0; i < 1600; ++i)
      static_cast<double*>(operand.data)[i] = (i / 40 + 20) % 40 == i % 40;
  }
  const Program program = job.ProgramFor(ChooseIsa(""), 2);
  if (program.steps[0].kernel->size().tasks > 1) GTEST_SKIP() << "each step is shared on this CPU";
  EXPECT_EQ(program.branches.size(), 2U);
  EXPECT_EQ(job.Run(program), std::vector<Number>{40});
}

TEST(LowerTreeTest, ALongSumWithASmallResultIsSplitAmongThreads) {
  if (ChooseIsa("") == Isa::kScalar) GTEST_SKIP() << "plain loops don't split sums";
  const Job job("ki,kj->ij", {{50001, 5}, {50001, 7}}, {{0, 1}});
  const Program program = job.ProgramFor(ChooseIsa(""), 3);
  EXPECT_THAT(program.steps[0].kernel->best().Describe(), HasSubstr("; sum in "));
  EXPECT_EQ(job.Run(program), job.Run(job.ProgramFor(Isa::kScalar, 1)));
}

std::string KernelsOf(const Program& program) { return DescribeKernelsOf(program, 0); }

TEST(LowerTreeTest, TheSecondLoweringGivesTheBitsOfTheFirst) {
  int changed = 0;
  int fused = 0;
  for (int seed = 0; seed < Seeds(60); ++seed) {
    std::mt19937_64 random(seed);
    // Each further operand takes one or two labels of the product so far, and brings one or two.
    std::string labels = "abcd";
    std::string text = labels;
    std::map<char, int64_t> extents;
    std::vector<std::string> terms = {labels};
    Path path;
    const bool is_large = seed % 3 == 0;
    char fresh = 'e';
    for (int count = static_cast<int>(Pick(random, 2, 3)); count > 0; --count) {
      std::ranges::shuffle(labels, random);
      const size_t taken = is_large ? 1 : Pick(random, 1, 2);
      std::string term = labels.substr(0, taken);
      for (size_t i = 0; i < taken; ++i) term += labels[i] = fresh++;
      std::ranges::shuffle(term, random);
      text += "," + terms.emplace_back(term);
      path.push_back({0, path.empty() ? 1 : count});
    }
    std::vector<Shape> shapes;
    for (const std::string& term : terms) {
      shapes.emplace_back();
      for (const char label : term)
        shapes.back().push_back(
            extents.try_emplace(label, Pick(random, 5, 19) + (is_large ? 15 : 0)).first->second);
    }
    Job job(text + "->" + labels, shapes, path);
    for (const Tensor& operand : job.operands) FillWithFractions(operand, random);
    Target target = TinyTarget(SimdIsas()[seed % SimdIsas().size()], random);
    if (is_large) target.machine = {.l2_bytes = 256 << 10, .l3_bytes = 1 << 20};
    job.call.lowering = Lowering::kFirst;
    const Program first = LowerTree(job.expr, job.tree, job.call, target);
    job.call.lowering = Lowering::kAgain;
    const Program again = LowerTree(job.expr, job.tree, job.call, target);
    ASSERT_TRUE(job.Run(first) == job.Run(again)) << "seed " << seed << "\n"
                                                  << KernelsOf(first) << KernelsOf(again);
    changed += KernelsOf(first) != KernelsOf(again) ? 1 : 0;
    fused += again.steps.size() < first.steps.size() ? 1 : 0;
  }
  EXPECT_GT(changed, 20);
  EXPECT_GT(fused, 2);
}

TEST(LowerTreeTest, AnArrayTimesItsTransposeIsHalfComputedAndKeepsItsBits) {
  struct Case {
    std::string text;
    Shape shape;
  };
  std::mt19937_64 random(1);
  for (const auto& [text, shape] :
       {Case{"ik,jk->ij", {333, 70}}, Case{"ki,kj->ji", {61, 256}},
        Case{"bik,bjk->ibj", {3, 130, 50}}, Case{"abk,cdk->abcd", {12, 13, 900}}}) {
    for (const Isa isa : SimdIsas()) {
      Job job(text, {shape, shape}, {{0, 1}});
      FillWithFractions(job.operands[1] = job.operands[0], random);
      const std::vector<Number> whole = job.Run(job.ProgramFor(isa, 2));
      job.call.shares_operand = true;
      const Program half = job.ProgramFor(isa, 2);
      EXPECT_THAT(KernelsOf(half), HasSubstr("mirror"));
      EXPECT_TRUE(job.Run(half) == whole) << text << " on " << IsaName(isa);
    }
  }
  // Neither of these is symmetric.
  for (const char* text : {"ik,kj->ij", "ik,jl->ij"}) {
    Job job(text, {{200, 200}, {200, 200}}, {{0, 1}});
    job.call.shares_operand = true;
    EXPECT_THAT(KernelsOf(job.ProgramFor(SimdIsas().back(), 2)),
                ::testing::Not(HasSubstr("mirror")));
  }
}

}  // namespace
}  // namespace einloom::testing
