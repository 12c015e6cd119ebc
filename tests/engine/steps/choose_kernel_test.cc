// No candidate of a step, the compiled one included, may change a bit of its result.
#include "engine/steps/choose_kernel.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "engine/steps/tile_plan.h"
#include "engine/value/kernel_cache.h"
#include "tests/engine/core/error_matcher.h"
#include "tests/engine/steps/random_product.h"

namespace einloom::testing {
namespace {

using Kind = RandomProduct::Kind;

// Runs steps from the same start, and returns all of C's memory.
class Trial {
 public:
  Trial(PerSide<Tensor> tensors, std::mt19937_64& random) : tensors_(std::move(tensors)) {
    for (const Tensor& tensor : tensors_) FillWithFractions(tensor, random);
    before_ = BytesOf(tensors_[kSideC]);
  }

  std::string BitsOf(const StepKernel& step, const Scaling& scaling = {}) const {
    SetBytes(tensors_[kSideC], before_);
    RunStep(step, tensors_, scaling);
    return BytesOf(tensors_[kSideC]);
  }

 private:
  PerSide<Tensor> tensors_;
  std::string before_;
};

void CheckCandidates(DType dtype, Isa isa, int seed, std::map<std::string, int>& seen) {
  std::mt19937_64 random(seed);
  RandomProduct product(dtype, random, static_cast<Kind>(seed % 4));
  const Target target = TinyTarget(isa, random);
  const double far = Pick(random, 0, 1) == 0 ? 0 : 1e9;
  const Blocking first = ChooseBlocking({product.axes, dtype, {far, far, far}}, target);
  const bool scaled = first.sum_splits == 1 && Pick(random, 0, 2) == 0;
  const Scaling scaling = scaled ? Scaling{0.3, seed % 3 * 0.7} : Scaling();
  ProductOptions options{seed % 3 == 0, seed % 5 < 2, scaled};
  if (Tensor& c = product.tensors[kSideC]; first.sum_splits > 1) {
    options.split_stride = WholeSpanOf(c).shape[0];
    c.shape.push_back(first.sum_splits);
    c.strides.push_back(options.split_stride);
    c = GuardedTensor(dtype, c.shape, c.strides, random);
  }
  const Trial trial(product.tensors, random);
  const auto step = MakeProductStep(first, options, target);
  const std::string expected = trial.BitsOf(*step, scaling);
  for (const TunedKernel::Maker& make : CandidatesOf(first, options, scaled, target).list()) {
    const auto candidate = make();
    ASSERT_TRUE(trial.BitsOf(*candidate, scaling) == expected)
        << IsaName(isa) << ", seed " << seed << ":\n"
        << step->Describe() << "\n"
        << candidate->Describe();
    seen["split"] += first.sum_splits > 1 ? 1 : 0;
    seen["dot"] += first.form == KernelForm::kDot ? 1 : 0;
    seen["blocks"] += BlockCount(first.axes, Role::kDepth) > 1 ? 1 : 0;
    seen["scaled"] += scaled ? 1 : 0;
  }
}

class CandidatesTest : public ::testing::TestWithParam<DType> {};

TEST_P(CandidatesTest, OtherBlockingsGiveTheSameBits) {
  for (const Isa isa : SimdIsas()) {
    std::map<std::string, int> seen;
    for (int seed = 0; seed < Seeds(60) && !HasFailure(); ++seed)
      CheckCandidates(GetParam(), isa, seed, seen);
    for (const char* path : {"split", "dot", "blocks", "scaled"})
      EXPECT_GT(seen[path], 0) << path << " on " << IsaName(isa);
  }
}

TEST_P(CandidatesTest, ACompiledKernelGivesTheSameBits) {
  for (const Isa isa : SimdIsas()) {
    if (isa < Isa::kNeon) continue;
    value::KernelCache kernels;
    const Target target{isa, 2, Machine(), &kernels};
    for (int seed = 0; seed < Seeds(24); ++seed) {
      std::mt19937_64 random(seed * 4 + static_cast<int>(GetParam()));
      const RandomProduct product(GetParam(), random, seed % 4 == 3 ? Kind::kManyAxes : Kind::kAny);
      const Blocking first = ChooseBlocking({product.axes, GetParam()}, target);
      const ProductOptions options{seed % 3 == 0, seed % 5 < 2};
      EXPECT_FALSE(CandidatesOf(first, options, true, target).compiled);
      const TunedKernel::Maker compiled = CandidatesOf(first, options, false, target).compiled;
      if (!compiled) continue;
      std::unique_ptr<StepKernel> direct = compiled();
      // It must be right even where it isn't expected to be fast.
      if (!direct) {
        TilePlan plan = PlanDirectTile(UnswappedAxes(first), GetParam(), isa);
        plan.conjugate = {options.conjugate_a, options.conjugate_b};
        direct = MakeCompiledProduct(
            plan, [](int64_t units, double, int) { return std::min<int64_t>(units, 3); },
            {.target = target, .checks_accesses = true});
      }
      const Trial trial(product.tensors, random);
      ASSERT_TRUE(trial.BitsOf(*direct) == trial.BitsOf(*MakeProductStep(first, options, target)))
          << IsaName(isa) << ", seed " << seed << ": " << direct->Describe();
    }
    EXPECT_GE(kernels.stats().compiled, 8);
  }
}

INSTANTIATE_TEST_SUITE_P(Types, CandidatesTest, ::testing::ValuesIn(kSimdTypes),
                         [](const auto& info) { return std::string(DTypeName(info.param)); });

// "ik,kj->ij", with rows of 5 and a sum of 3.
class DirectStepTest : public ::testing::Test {
 protected:
  static constexpr int64_t kRows = 1001;

  void SetUp() override {
    if (SupportedIsas().back() < Isa::kNeon) GTEST_SKIP() << "this CPU compiles no kernels";
    std::mt19937_64 random(1);
    tensors_ = {GuardedTensor(DType::kFloat32, {kRows, 3}, {3, 1}, random),
                GuardedTensor(DType::kFloat32, {3, 5}, {5, 1}, random),
                GuardedTensor(DType::kFloat32, {kRows, 5}, {5, 1}, random)};
    const Axes axes = {{kRows, {3, 0, 5}}, {3, {1, 5, 0}}, {5, {0, 1, 1}}};
    const Target target{SupportedIsas().back(), 1, Machine(), &kernels_};
    TilePlan plan = PlanDirectTile(axes, DType::kFloat32, target.isa);
    plan.cycles = 1e9;
    step_ = MakeCompiledProduct(plan, [](int64_t, double, int) { return int64_t{1}; }, {target});
  }

  value::KernelCache kernels_;
  PerSide<Tensor> tensors_;
  std::unique_ptr<StepKernel> step_;
};

TEST_F(DirectStepTest, AnInfinityOrNanStaysInItsOwnRow) {
  auto* a = static_cast<float*>(tensors_[kSideA].data);
  a[1] = NAN;
  a[3 * kRows - 2] = INFINITY;
  std::fill_n(static_cast<float*>(tensors_[kSideB].data), 15, 1.0F);
  RunStep(*step_, tensors_);
  const auto* c = static_cast<const float*>(tensors_[kSideC].data);
  for (int64_t i = 0; i < 5 * kRows; ++i) {
    ASSERT_EQ(std::isnan(c[i]), i < 5) << i;
    ASSERT_EQ(std::isinf(c[i]), i >= 5 * (kRows - 1)) << i;
  }
}

TEST_F(DirectStepTest, ACancelStopsIt) {
  EXPECT_THAT([&] { RunStep(*step_, tensors_, {}, {.is_cancelled = [] { return true; }}); },
              Fails(ErrorCode::kCancelled));
}

TEST(DirectTileTest, DozensOfAxesOfTwoFillTheWidestVectorsAndFitTheRegisters) {
  Axes axes = {{2, {1, 1, 0}}};
  for (int i = 0; i < 36; ++i) axes.push_back({2, {int64_t{2} << (35 - i), 0, int64_t{1} << i}});
  const TilePlan plan = PlanDirectTile(axes, DType::kFloat32, Isa::kAvx512);
  EXPECT_EQ(plan.width(), 16);
  int64_t vectors = 1;
  for (const TilePlan::Dimension& dimension : plan.dimensions) vectors *= dimension.vectors;
  EXPECT_LE(vectors, 24);
}

}  // namespace
}  // namespace einloom::testing
