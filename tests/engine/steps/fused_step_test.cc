// Fused chains and chosen layouts, on random expressions, against the plain loops.
#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/call_scope.h"
#include "engine/contract/passes.h"
#include "engine/einsum/layout.h"
#include "engine/exec/executor.h"
#include "engine/exec/place_buffers.h"
#include "tests/engine/core/error_matcher.h"
#include "tests/engine/steps/random_product.h"

namespace einloom::testing {
namespace {

// Operands that are multiplied in, one after another. All intermediates share a few labels.
class RandomChain {
 public:
  explicit RandomChain(int seed) : random_(seed) {
    const DType dtype = seed % 9 == 8 ? DType::kFloat16 : kSimdTypes[seed % 4];
    const int64_t count = Pick(random_, 3, 5);
    std::vector<std::string> terms(count);
    std::string output;
    const auto add = [&](int64_t extent, std::vector<int64_t> holders, bool kept) {
      const char label = static_cast<char>('a' + extents_.size());
      extents_[label] = extent;
      std::ranges::sort(holders);
      holders.erase(std::ranges::unique(holders).begin(), holders.end());
      for (const int64_t holder : holders) terms[holder] += label;
      if (kept) output += label;
    };
    for (int64_t i = Pick(random_, 1, 3), room = 1500; i > 0; --i) {
      const int64_t extent = Pick(random_, 2, std::max<int64_t>(2, i > 1 ? 7 : room));
      room /= extent;
      const bool kept = Pick(random_, 0, 3) > 0;
      add(extent, {0, kept ? Pick(random_, 0, count - 1) : count - 1}, kept);
    }
    for (int64_t i = 1; i < count; ++i) add(Pick(random_, 2, 9), {i - 1, i}, false);
    add(Pick(random_, 1, 9), {count - 1}, true);
    if (Pick(random_, 0, 1) == 0) add(2, {Pick(random_, 0, count - 1)}, false);
    for (std::string& term : terms) std::shuffle(term.begin(), term.end(), random_);
    std::shuffle(output.begin(), output.end(), random_);
    call_.result_overlaps = Pick(random_, 0, 5) == 0;
    if (call_.result_overlaps) terms.push_back(output);
    Build(terms, output, dtype);
  }

  Operations List(const Target& target) const {
    return ListOperations(expr_, tree_, call_, target);
  }

  Program ProgramOf(const Operations& operations, const std::vector<Chain>& chains,
                    const Target& target) const {
    Program program = BuildSteps(operations, chains, expr_.extents, target);
    PlaceBuffers(program, target.threads);
    return program;
  }

  std::vector<Number> Run(const Program& program, const CallContext& context = {}) const {
    std::vector<const void*> data;
    data.reserve(operands_.size());
    for (const Tensor& operand : operands_) data.push_back(operand.data);
    SetBytes(out_, before_);
    MemoryBudget budget;
    const CallScope scope(context);
    RunProgram(program, {data, {&out_.data, 1}, scaling_}, budget);
    return ElementsOf(WholeSpanOf(out_));
  }

  std::vector<Number> Expected() const { return Run(LowerTree(expr_, tree_, call_, {})); }

  const Shape& extents() const { return expr_.extents; }
  std::mt19937_64& random() { return random_; }

 private:
  void Build(const std::vector<std::string>& terms, const std::string& output, DType dtype) {
    const auto tensor_of = [&](const std::string& labels) {
      Shape shape;
      for (const char label : labels) shape.push_back(extents_[label]);
      return GuardedTensor(dtype, shape, RandomStrides(shape, labels != output, random_), random_);
    };
    std::string text;
    std::vector<Shape> shapes;
    for (const std::string& term : terms) {
      text += (text.empty() ? "" : ",") + term;
      const Tensor& tensor = operands_.emplace_back(tensor_of(term));
      shapes.push_back(tensor.shape);
      call_.operands.push_back({dtype, tensor.strides, Pick(random_, 0, 2) == 0});
    }
    out_ = call_.result_overlaps ? operands_.back() : tensor_of(output);
    before_ = BytesOf(out_);
    Path path = {{0, 1}};
    for (int left = static_cast<int>(terms.size()) - 1; left > 1; --left)
      path.push_back({0, left - 1});
    expr_ = ParseEinsum(text + "->" + output, shapes);
    tree_ = OptimizeLayout(BuildTree(expr_, {path}));
    call_.compute_dtype = dtype == DType::kFloat16 ? DType::kFloat32 : dtype;
    call_.result_dtype = dtype;
    call_.result_strides = out_.strides;
    call_.scales = Pick(random_, 0, 2) == 0;
    if (call_.scales) scaling_ = {-2, static_cast<double>(Pick(random_, 0, 2))};
  }

  std::mt19937_64 random_;
  std::map<char, int64_t> extents_;
  Expression expr_;
  EinsumTree tree_;
  CallLayout call_;
  Scaling scaling_;
  std::vector<Tensor> operands_;
  Tensor out_;
  std::string before_;
};

std::vector<Chain> Unfused(const Operations& operations) {
  std::vector<Chain> chains(operations.size());
  for (int i = 0; i < std::ssize(chains); ++i) chains[i].operations = {i};
  return chains;
}

// Fuses all that can be, whether it pays or not.
std::vector<Chain> RandomFusions(const Operations& operations, const Shape& extents,
                                 std::mt19937_64& random) {
  std::vector<Chain> chains = Unfused(operations);
  for (size_t i = 0; i < operations.size(); ++i) {
    const View& link = operations[i].views[Pick(random, 0, 1)];
    if (!link.IsIntermediate() || !operations[i].IsProduct() ||
        !operations[link.place.index].IsProduct())
      continue;
    Chain longer{chains[link.place.index].operations};
    Labels shared = link.Order();
    for (const int index : longer.operations)
      std::erase_if(shared,
                    [&](Label label) { return !operations[index].views[kSideC].Has(label); });
    if (shared.empty()) continue;
    std::shuffle(shared.begin(), shared.end(), random);
    shared.resize(Pick(random, 1, std::min<int64_t>(2, std::ssize(shared))));
    for (const Label label : shared) longer.cuts.push_back({label, 1});
    longer.cuts.back().block = Pick(random, 1, extents[shared.back()] - 1);
    longer.operations.push_back(static_cast<int>(i));
    chains[link.place.index] = {};
    chains[i] = longer;
  }
  std::erase_if(chains, [](const Chain& chain) { return chain.operations.empty(); });
  return chains;
}

void Note(const Chain& chain, const Operations& operations, const Shape& extents,
          std::map<std::string, bool>& seen) {
  if (chain.cuts.empty()) return;
  const View& result = operations[chain.operations.back()].views[kSideC];
  const std::string kind = PartsOfSum(operations, chain, extents, 1) == 0 ? "kept" : "summed";
  seen[kind] = true;
  seen["scaled " + kind] |= result.scaled;
  seen["several cuts"] |= chain.cuts.size() > 1;
  seen["short chunk"] |= extents[chain.cuts.back().label] % chain.cuts.back().block != 0;
  seen["long chain"] |= chain.operations.size() > 2;
  for (const int index : chain.operations) {
    seen["sum"] |= operations[index].kind == Operation::Kind::kSum;
    seen["conjugate"] |= operations[index].views[kSideA].conjugate;
  }
}

TEST(FusedStepTest, AnyCutOfAnyChainAgreesWithThePlainLoops) {
  std::map<std::string, bool> seen;
  for (int seed = 0; seed < Seeds(150); ++seed) {
    RandomChain job(seed);
    const std::vector<Number> expected = job.Expected();
    for (const Isa isa : SimdIsas()) {
      const Target target = TinyTarget(isa, job.random());
      const Operations operations = job.List(target);
      const std::vector<Chain> chains = RandomFusions(operations, job.extents(), job.random());
      for (const Chain& chain : chains) Note(chain, operations, job.extents(), seen);
      const Program program = job.ProgramOf(operations, chains, target);
      ASSERT_TRUE(job.Run(program) == expected) << IsaName(isa) << ", seed " << seed << "\n"
                                                << DescribeKernelsOf(program, 0);
    }
  }
  for (const char* path : {"kept", "summed", "scaled kept", "scaled summed", "several cuts",
                           "short chunk", "long chain", "sum", "conjugate"})
    EXPECT_TRUE(seen[path]) << path;
}

TEST(FusedStepTest, ChosenLayoutsAndFusionsAgreeWithThePlainLoopsAndTakeNoMoreWorkspace) {
  int fused = 0;
  int rearranged = 0;
  const CallContext context;
  for (int seed = 0; seed < Seeds(150); ++seed) {
    RandomChain job(seed);
    const std::vector<Number> expected = job.Expected();
    for (const Isa isa : SimdIsas()) {
      const Target target{
          isa, 1 + seed / 4 % 2, {.l1_bytes = 4096, .l2_bytes = 8192, .l3_bytes = 16384}};
      const Operations listed = job.List(target);
      Operations operations = listed;
      Estimator estimator(target);
      estimator.Allow(200);
      ChooseLayouts(operations, job.extents(), estimator);
      const auto order = [](const Operation& operation) { return operation.views[kSideC].Order(); };
      rearranged += std::ranges::equal(listed, operations, {}, order, order) ? 0 : 1;
      estimator.Allow(200);
      const std::vector<Chain> chains = FindFusions(operations, job.extents(), estimator);
      const Program program = job.ProgramOf(operations, chains, target);
      ASSERT_TRUE(job.Run(program) == expected) << IsaName(isa) << ", seed " << seed;
      if (chains.size() == operations.size()) continue;
      ++fused;
      // Branches and split sums come later, and have allowances of their own.
      if (target.threads > 1) continue;
      EXPECT_LE(program.workspace_bytes,
                job.ProgramOf(operations, Unfused(operations), target).workspace_bytes)
          << IsaName(isa) << ", seed " << seed;
    }
  }
  EXPECT_GE(fused, 5 * std::ssize(SimdIsas()));
  EXPECT_GE(rearranged, 5 * std::ssize(SimdIsas()));
}

TEST(FusedStepTest, ACancelStopsItPartWay) {
  if (SimdIsas().empty()) GTEST_SKIP() << "plain loops aren't fused";
  const Target target{SimdIsas().back(), 1, Machine()};
  const std::vector<Shape> shapes = {{100000, 64}, {64, 64}, {64}};
  const Expression expr = ParseEinsum("ij,jk,k->i", shapes);
  const CallLayout call{.operands = {{.strides = {1, 1}}, {.strides = {64, 1}}, {.strides = {1}}},
                        .result_strides = {1}};
  const Program program = LowerTree(expr, BuildTree(expr, {{{0, 1}, {0, 1}}}), call, target);
  ASSERT_THAT(DescribeKernelsOf(program, 3), ::testing::HasSubstr("fused"));
  const std::vector<float> ones(100064, 1);
  std::vector<float> result(100000);
  const std::array<const void*, 3> data = {ones.data(), ones.data(), ones.data()};
  MemoryBudget budget;
  const CallContext context{.is_cancelled = [&] { return result.front() != 0; }};
  const CallScope scope(context);
  void* const output = result.data();
  EXPECT_THAT([&] { RunProgram(program, {data, {&output, 1}}, budget); },
              Fails(ErrorCode::kCancelled));
  EXPECT_EQ(result.back(), 0);
}

}  // namespace
}  // namespace einloom::testing
