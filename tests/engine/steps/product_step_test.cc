#include "engine/steps/product_step.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "engine/core/memory_pool.h"
#include "tests/engine/steps/random_product.h"

namespace einloom::testing {
namespace {

class ProductStepTest : public ::testing::TestWithParam<DType> {};

// Runs a dozen of the candidates for a random product, and shows each to `note`.
template <typename Note>
void CheckCandidates(DType dtype, Isa isa, int seed, RandomProduct::Kind kind, double far_bytes,
                     const Note& note) {
  std::mt19937_64 random(seed);
  const RandomProduct product(dtype, random, kind);
  const Target target = TinyTarget(isa, random);
  const Scaling scaling = std::array{Scaling(), Scaling{-2, 3}, Scaling{3, 0}}[Pick(random, 0, 2)];
  const ProductOptions options{seed % 3 == 0, seed % 5 < 2, scaling.beta != 0.0};
  const std::vector<Number> expected = product.Expected(options, scaling);
  const Tensor c = WholeSpanOf(product.tensors[kSideC]);
  const std::string before = BytesOf(c);

  std::vector<Blocking> candidates =
      CandidateBlockings({product.axes, dtype, {far_bytes, far_bytes, far_bytes}}, target);
  ASSERT_FALSE(candidates.empty());
  std::shuffle(candidates.begin(), candidates.end(), random);
  candidates.resize(std::min<size_t>(candidates.size(), 12));
  for (Blocking& blocking : candidates) {
    blocking.sum_splits = 1;
    SetBytes(c, before);
    const auto step = MakeProductStep(blocking, options, target);
    RunStep(*step, product.tensors, scaling);
    ASSERT_TRUE(ElementsOf(c) == expected)
        << IsaName(isa) << ", seed " << seed << ": " << step->Describe();
    note(blocking, step->Describe(),
         !options.may_add && reinterpret_cast<uintptr_t>(c.data) % kCacheLineBytes == 0);
  }
}

TEST_P(ProductStepTest, EveryCandidateBlockingAgreesWithThePlainLoop) {
  for (const Isa isa : SimdIsas()) {
    std::set<std::tuple<KernelForm, PerSide<bool>>> kinds;
    for (int seed = 0; seed < Seeds(150) && !HasFailure(); ++seed) {
      CheckCandidates(GetParam(), isa, seed,
                      seed % 10 == 9 ? RandomProduct::Kind::kManyAxes : RandomProduct::Kind::kAny,
                      0,
                      [&](const Blocking& blocking, const std::string& /*text*/,
                          bool /*may_stream*/) { kinds.emplace(blocking.form, blocking.packed); });
    }
    EXPECT_GE(kinds.size(), 17U) << IsaName(isa);
  }
}

TEST_P(ProductStepTest, StreamsPanelsAndPrefetchingAgreeWithThePlainLoop) {
  for (const Isa isa : SimdIsas()) {
    std::map<std::string, int> seen;
    const auto note = [&](const Blocking& blocking, const std::string& text, bool may_stream) {
      for (const char* path : {"; panels", "; even steps", "; prefetches"})
        seen[path] += text.find(path) != std::string::npos ? 1 : 0;
      if (text.find("; streams") == std::string::npos) return;
      ++seen[!may_stream               ? "stream refused"
             : blocking.packed[kSideC] ? "copy streams"
                                       : "tile streams"];
    };
    for (int seed = 0; seed < Seeds(80) && !HasFailure(); ++seed) {
      CheckCandidates(GetParam(), isa, seed,
                      seed % 4 == 0 ? RandomProduct::Kind::kAny : RandomProduct::Kind::kWholeLines,
                      1e9, note);
    }
    for (const char* path : {"; panels", "; even steps", "; prefetches", "stream refused",
                             "copy streams", "tile streams"})
      EXPECT_GT(seen[path], 0) << path << " on " << IsaName(isa);
  }
}

TEST_P(ProductStepTest, PackingBetweenTilesGivesTheSameBits) {
  const DType dtype = GetParam();
  std::set<Side> sides;
  std::mt19937_64 random(1);
  // "efx,cf->xce", where the rows of the first are a large power of two apart.
  for (const auto [e, f, x, c] :
       {std::array<int64_t, 4>{32, 12, 256, 24}, {19, 29, 250, 13}, {3, 150, 256, 50}}) {
    const PerSide<Tensor> tensors = {GuardedTensor(dtype, {e, f, x}, {f * 256, 256, 1}, random),
                                     GuardedTensor(dtype, {c, f}, {f, 1}, random),
                                     GuardedTensor(dtype, {x, c, e}, {c * e, e, 1}, random)};
    const Axes axes = {{e, {f * 256, 0, 1}}, {f, {256, 1, 0}}, {x, {1, 0, c * e}}, {c, {0, f, e}}};
    const std::string before = BytesOf(tensors[kSideC]);
    for (const Isa isa : SimdIsas()) {
      const Target target{isa, 2, {.l1_bytes = 16 << 10, .l2_bytes = 128 << 10}};
      std::vector<Blocking> candidates = CandidateBlockings({axes, dtype, {1e9, 1e9, 1e9}}, target);
      std::erase_if(candidates, [](const Blocking& it) { return !it.pipelined; });
      std::shuffle(candidates.begin(), candidates.end(), random);
      candidates.resize(std::min<size_t>(candidates.size(), 30));
      for (Blocking& blocking : candidates) {
        blocking.sum_splits = 1;
        SetBytes(tensors[kSideC], before);
        RunStep(*MakeProductStep(blocking, {}, target), tensors);
        const std::string bits = BytesOf(tensors[kSideC]);
        sides.insert(std::exchange(blocking.pipelined, std::nullopt).value_or(kSideC));
        RunStep(*MakeProductStep(blocking, {}, target), tensors);
        ASSERT_TRUE(BytesOf(tensors[kSideC]) == bits) << IsaName(isa) << ", " << e;
      }
    }
  }
  EXPECT_EQ(sides, std::set({kSideA, kSideB}));
}

INSTANTIATE_TEST_SUITE_P(Types, ProductStepTest, ::testing::ValuesIn(kSimdTypes),
                         [](const auto& info) { return std::string(DTypeName(info.param)); });

}  // namespace
}  // namespace einloom::testing
