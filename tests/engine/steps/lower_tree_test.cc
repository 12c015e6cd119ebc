#include "engine/contract/lower_tree.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "engine/einsum/layout.h"
#include "engine/exec/executor.h"
#include "tests/engine/support/guarded_array.h"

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

}  // namespace
}  // namespace einloom::testing
