// Products of integers, bools and 16-bit floats, which are converted as they are packed and stored.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include "engine/core/element.h"
#include "engine/steps/choose_kernel.h"
#include "tests/engine/steps/random_product.h"

namespace einloom::testing {
namespace {

using enum DType;

struct Types {
  PerSide<DType> stored;
  int most_terms = 1;
};

std::vector<Target> TargetsFor(std::mt19937_64& random) {
  std::vector<Target> targets;
  for (const Isa isa : SimdIsas()) {
    targets.push_back(TinyTarget(isa, random));
    targets.back().dots = isa == Isa::kBaseline ? DotProducts{true, true} : DotProductsOf(isa);
  }
  return targets;
}

// Floats must hold integers.
uint64_t IntegerAt(const Tensor& tensor, int64_t offset) {
  return VisitDType(tensor.dtype, [&]<typename T>(T) {
    return static_cast<uint64_t>(
        ConvertElement<int64_t>(static_cast<const T*>(tensor.data)[offset]));
  });
}

template <typename Visit>
void ForEachPoint(std::span<const Axis> axes, PerSide<int64_t> at, const Visit& visit) {
  if (axes.empty()) return visit(at);
  for (int64_t i = 0; i < axes[0].extent; ++i) {
    ForEachPoint(axes.subspan(1), at, visit);
    for (const Side side : kSides) at[side] += axes[0].stride[side];
  }
}

// In 64 bits, with one conversion at the end.
void RunPlainLoop(const RandomProduct& product, bool adds) {
  const Tensor& a = product.tensors[kSideA];
  const Tensor& b = product.tensors[kSideB];
  const Tensor& c = product.tensors[kSideC];
  Axes kept = product.axes;
  Axes summed = product.axes;
  std::erase_if(kept, std::mem_fn(&Axis::summed));
  std::erase_if(summed, std::not_fn(&Axis::summed));
  ForEachPoint(kept, {}, [&](const PerSide<int64_t>& result) {
    uint64_t sum = adds ? IntegerAt(c, result[kSideC]) : 0;
    ForEachPoint(summed, result, [&](const PerSide<int64_t>& at) {
      sum += IntegerAt(a, at[kSideA]) * IntegerAt(b, at[kSideB]);
    });
    VisitDType(c.dtype, [&]<typename T>(T) {
      static_cast<T*>(c.data)[result[kSideC]] = ConvertElement<T>(static_cast<int64_t>(sum));
    });
  });
}

class NarrowProductTest : public ::testing::TestWithParam<Types> {};

TEST_P(NarrowProductTest, EveryCandidateBlockingIsExact) {
  const PerSide<DType> stored = GetParam().stored;
  std::set<KernelForm> forms;
  int most_terms = 0;
  int with_repeats = 0;
  for (int seed = 0; seed < Seeds(40); ++seed) {
    std::mt19937_64 random(seed);
    const RandomProduct product(stored, random, static_cast<RandomProduct::Kind>(seed % 5 % 4));
    for (const Tensor& tensor : product.tensors) {
      if (KindOf(stored[kSideC]) == DTypeKind::kInteger) FillWithBits(tensor, random);
    }
    const Tensor& c = product.tensors[kSideC];
    const bool adds = seed % 3 == 0;
    const std::string before = BytesOf(c);
    RunPlainLoop(product, adds);
    const std::string expected = BytesOf(c);
    const double far = seed % 2 == 0 ? 0 : 1e9;
    for (const Target& target : TargetsFor(random)) {
      std::vector<Blocking> candidates = CandidateBlockings(
          {product.axes, SumTypeOf(stored[kSideC]), {far, far, far}, stored}, target);
      ASSERT_FALSE(candidates.empty());
      std::shuffle(candidates.begin(), candidates.end(), random);
      candidates.resize(std::min<size_t>(candidates.size(), 8));
      for (Blocking& blocking : candidates) {
        blocking.sum_splits = 1;
        SetBytes(c, before);
        const auto step = MakeProductStep(blocking, {.may_add = adds}, target);
        RunStep(*step, product.tensors, {1, adds ? 1 : 0});
        ASSERT_TRUE(BytesOf(c) == expected)
            << IsaName(target.isa) << ", seed " << seed << ": " << step->Describe();
        forms.insert(blocking.form);
        most_terms = std::max(most_terms, blocking.kernels->terms());
        with_repeats += blocking.repeated_terms > 0 ? 1 : 0;
      }
    }
  }
  EXPECT_EQ(forms.size(), 3U);
  EXPECT_EQ(most_terms, GetParam().most_terms);
  EXPECT_EQ(with_repeats > 0, most_terms > 1);
}

INSTANTIATE_TEST_SUITE_P(
    Types, NarrowProductTest,
    ::testing::Values(Types{{kBool, kBool, kBool}}, Types{{kInt8, kInt8, kInt8}, 4},
                      Types{{kInt8, kInt8, kInt32}, 4}, Types{{kUint8, kInt8, kInt32}, 4},
                      Types{{kInt8, kUint8, kInt16}, 4}, Types{{kUint8, kUint8, kInt32}, 2},
                      Types{{kInt16, kInt8, kInt32}, 2}, Types{{kUint16, kBool, kInt32}},
                      Types{{kInt32, kInt32, kInt32}}, Types{{kInt32, kUint32, kInt64}},
                      Types{{kInt64, kInt64, kInt64}}, Types{{kBFloat16, kBFloat16, kBFloat16}, 2},
                      Types{{kFloat16, kFloat16, kFloat16}}, Types{{kFloat16, kFloat32, kFloat32}},
                      Types{{kFloat32, kFloat64, kFloat64}}),
    [](const auto& info) {
      std::string name;
      for (const DType dtype : info.param.stored) name += DTypeName(dtype);
      return name;
    });

TEST(PairsOfTermsTest, BlocksOfAWindowThatStartAtOneElementAreNotConfused) {
  constexpr int64_t kRows = 96;
  const Target target{Isa::kBaseline, 1, {.l1_bytes = 2304, .l2_bytes = 16 << 10}};
  for (const int64_t depth : {95, 127, 191}) {
    const Tensor window = AllocateTensor(kInt16, {kRows + depth});
    std::fill_n(static_cast<int16_t*>(window.data), kRows + depth, 1);
    const Tensor c = AllocateTensor(kInt32, {kRows, kRows});
    const Axes axes = {{kRows, {1, 0, kRows}}, {depth, {1, 1, 0}}, {kRows, {0, 1, 1}}};
    for (const Blocking& blocking :
         CandidateBlockings({axes, kInt32, {}, {kInt16, kInt16, kInt32}}, target)) {
      if (blocking.repeated_terms == 0) continue;
      RunStep(*MakeProductStep(blocking, {}, target), {window, window, c});
      ASSERT_EQ(std::ranges::count(ElementsOf(c), Number(static_cast<double>(depth))),
                kRows * kRows);
    }
  }
}

TEST(PairsOfTermsTest, AnInfinityAmongTheRepeatedTermsMakesNoNan) {
  constexpr int64_t kDepth = 33;
  const Target target{.isa = Isa::kBaseline, .dots = {.bfloat16 = true}};
  const Axes axes = {{8, {kDepth, 0, 8}}, {kDepth, {1, 8, 0}}, {8, {0, 1, 1}}};
  std::vector<Blocking> candidates =
      CandidateBlockings({axes, kFloat32, {}, {kBFloat16, kBFloat16, kFloat32}}, target);
  std::erase_if(candidates, [](const Blocking& blocking) { return blocking.repeated_terms == 0; });
  ASSERT_FALSE(candidates.empty());
  for (int64_t place = 0; place < kDepth; ++place) {
    const PerSide<Tensor> tensors = {AllocateTensor(kBFloat16, {8, kDepth}),
                                     AllocateTensor(kBFloat16, {kDepth, 8}),
                                     AllocateTensor(kFloat32, {8, 8})};
    auto* a = static_cast<BFloat16*>(tensors[kSideA].data);
    std::fill_n(a, 8 * kDepth, BFloat16(1));
    std::fill_n(static_cast<BFloat16*>(tensors[kSideB].data), 8 * kDepth, BFloat16(1));
    a[place] = BFloat16(INFINITY);
    for (const Blocking& blocking : candidates) {
      RunStep(*MakeProductStep(blocking, {}, target), tensors);
      const std::vector<Number> c = ElementsOf(tensors[kSideC]);
      ASSERT_EQ(c.front(), Number(INFINITY));
      ASSERT_EQ(c.back(), Number(kDepth));
    }
  }
}

}  // namespace
}  // namespace einloom::testing
