#include "engine/kernels/copy.h"

#include <gtest/gtest.h>
#include <sys/auxv.h>

#include <set>

#include "base/error.h"
#include "tests/engine/support/guarded_array.h"

namespace einloom::testing {
namespace {

TEST(CopyTest, MovesEveryElementAndNothingElseByEveryMethod) {
  for (const Isa isa : SupportedIsas()) {
    if (isa == Isa::kScalar) continue;
    std::set<CopyMethod> methods;
    for (int seed = 0; seed < 1500; ++seed) {
      std::mt19937_64 random(seed);
      const DType dtype =
          std::array{DType::kFloat32, DType::kFloat64, DType::kComplex128}[seed % 3];
      Shape shape(Pick(random, 0, 5));
      for (int64_t& extent : shape) extent = Pick(random, 1, shape.size() > 2 ? 5 : 40);
      const Tensor from = GuardedTensor(dtype, shape, RandomStrides(shape, true, random), random);
      const Tensor to = GuardedTensor(dtype, shape, RandomStrides(shape, false, random), random);
      const std::vector<Number> old_elements = ElementsOf(to);
      const std::vector<Number> old_span = ElementsOf(WholeSpanOf(to));

      CopySpec spec{
          .element_bytes = ElementSize(dtype), .isa = isa, .follow_destination = seed % 2 == 0};
      for (size_t i = 0; i < shape.size(); ++i) {
        spec.axes.push_back({shape[i], from.strides[i], to.strides[i]});
      }
      const CopyProgram program = CompileCopy(spec);
      methods.insert(program.method);
      Lookahead none;
      FindCopyKernel(isa)(program, from.data, to.data, false, none);

      const std::vector<Number> elements = ElementsOf(to);
      ASSERT_EQ(elements, ElementsOf(from)) << IsaName(isa) << ", seed " << seed;
      const auto changed = [](const std::vector<Number>& before, const std::vector<Number>& after) {
        int count = 0;
        for (size_t i = 0; i < before.size(); ++i) count += before[i] != after[i] ? 1 : 0;
        return count;
      };
      ASSERT_EQ(changed(old_span, ElementsOf(WholeSpanOf(to))), changed(old_elements, elements))
          << "wrote between the elements: " << IsaName(isa) << ", seed " << seed;
    }
    EXPECT_GE(methods.size(), VectorBytes(isa) == 16 ? 3U : 4U) << IsaName(isa);
  }
}

#ifdef __aarch64__
// Without this, every other test would pass on plain loops alone.
TEST(IsaTest, AnArmServerUsesNeon) {
  if ((getauxval(AT_HWCAP) & HWCAP_AES) == 0) GTEST_SKIP() << "the NEON kernels need AES";
  EXPECT_EQ(ChooseIsa(""), Isa::kNeon);
}
#endif

TEST(IsaTest, ACapLowersTheChoiceAndNeverRaisesIt) {
  EXPECT_EQ(ChooseIsa(""), SupportedIsas().back());
  EXPECT_EQ(ChooseIsa("avx512"), SupportedIsas().back());
  for (const Isa isa : SupportedIsas()) EXPECT_EQ(ChooseIsa(IsaName(isa)), isa);
  for (const char* cap : {"baseline", "neon", "avx2"})
    EXPECT_EQ(std::ranges::count(SupportedIsas(), ChooseIsa(cap)), 1) << cap;
  EXPECT_THROW(ChooseIsa("mmx"), Error);
}

}  // namespace
}  // namespace einloom::testing
