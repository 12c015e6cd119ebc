#include "engine/runtime/product_step.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <tuple>

#include "engine/core/memory_pool.h"
#include "tests/engine/support/guarded_array.h"

namespace einloom::testing {
namespace {

// A random product, whose tensors have every axis, of extent 1 where they don't vary.
struct RandomProduct {
  RandomProduct(DType dtype, std::mt19937_64& random) {
    extents.resize(Pick(random, 0, 5));
    PerSide<Shape> shapes;
    int64_t room = 60000;
    for (int64_t& extent : extents) {
      extent = std::min(room, Pick(random, 2, Pick(random, 0, 2) == 0 ? 6 : 70));
      room /= extent;
      const int64_t absent = Pick(random, 0, 3);
      for (const Side side : kSides) shapes[side].push_back(side == absent ? 1 : extent);
    }
    for (const Side side : kSides) {
      Strides strides = RandomStrides(shapes[side], side != kSideC, random);
      for (size_t i = 0; i < extents.size(); ++i) strides[i] *= shapes[side][i] > 1 ? 1 : 0;
      tensors[side] = GuardedTensor(dtype, shapes[side], strides, random);
    }
    for (size_t i = 0; i < extents.size(); ++i) {
      axes.push_back(
          {extents[i], {tensors[0].strides[i], tensors[1].strides[i], tensors[2].strides[i]}});
    }
    axes = Simplify(axes);
  }

  int64_t OriginOf(Side side) const {
    const Tensor& tensor = tensors[side];
    return (static_cast<std::byte*>(tensor.data) -
            static_cast<std::byte*>(WholeSpanOf(tensor).data)) /
           ElementSize(tensor.dtype);
  }

  // All of C's memory, as the plain loop leaves it.
  std::vector<Number> Expected(const ProductOptions& options, const Scaling& scaling) const {
    PerSide<std::vector<Number>> values;
    for (const Side side : kSides) values[side] = ElementsOf(WholeSpanOf(tensors[side]));
    for (Number& a : values[kSideA]) a = scaling.alpha * (options.conjugate_a ? std::conj(a) : a);
    for (Number& b : values[kSideB]) b = options.conjugate_b ? std::conj(b) : b;
    std::vector<Number> sums = values[kSideC];
    for (Number& c : values[kSideC]) c *= scaling.beta - 1.0;
    const auto factor = [&](Side side) {
      return StridedNumbers{values[side], tensors[side].strides, OriginOf(side)};
    };
    const Tensor& c = tensors[kSideC];
    AddProducts(c.shape, {factor(kSideC)}, c.strides, OriginOf(kSideC), sums);
    AddProducts(extents, {factor(kSideA), factor(kSideB)}, c.strides, OriginOf(kSideC), sums);
    return sums;
  }

  void Run(const Step& step, const Scaling& scaling) const {
    const CallContext context;
    WorkMeter::Shared shared{context, 1};
    WorkMeter meter(shared);
    const PooledBuffer scratch(step.size().scratch_bytes);
    // Litter that would spoil any sum it reached.
    std::memset(scratch.data(), 0xff, step.size().scratch_bytes);
    const StepCall call{static_cast<std::byte*>(tensors[kSideA].data),
                        static_cast<std::byte*>(tensors[kSideB].data),
                        static_cast<std::byte*>(tensors[kSideC].data), scaling};
    for (int64_t task = step.size().tasks; task-- > 0;)
      step.RunTask(call, task, scratch.data(), meter);
  }

  Shape extents;
  PerSide<Tensor> tensors;
  Axes axes;
};

class ProductStepTest : public ::testing::TestWithParam<DType> {};

// Tiny caches make many boxes, with short ones at the edges, out of a small product.
TEST_P(ProductStepTest, EveryCandidateBlockingAgreesWithThePlainLoop) {
  const DType dtype = GetParam();
  for (const Isa isa : SupportedIsas()) {
    if (isa == Isa::kScalar) continue;
    std::set<std::tuple<KernelForm, PerSide<bool>>> kinds;
    for (int seed = 0; seed < 150; ++seed) {
      std::mt19937_64 random(seed);
      const RandomProduct product(dtype, random);
      const int64_t l1 = int64_t{1024} << Pick(random, 0, 4);
      const Target target{
          isa, static_cast<int>(Pick(random, 1, 3)), {.l1_bytes = l1, .l2_bytes = 8 * l1}};
      const Scaling scaling = seed % 2 == 0 ? Scaling() : Scaling{-2, 3};
      const ProductOptions options{seed % 3 == 0, seed % 5 < 2, scaling.beta != 0.0};
      const std::vector<Number> expected = product.Expected(options, scaling);
      const Tensor c = WholeSpanOf(product.tensors[kSideC]);
      const auto* start = static_cast<const std::byte*>(c.data);
      const std::vector<std::byte> before(start, start + ByteSize(dtype, c.shape));

      std::vector<Blocking> candidates = CandidateBlockings({product.axes, dtype}, target);
      ASSERT_FALSE(candidates.empty());
      std::shuffle(candidates.begin(), candidates.end(), random);
      candidates.resize(std::min<size_t>(candidates.size(), 12));
      for (Blocking& blocking : candidates) {
        blocking.sum_splits = 1;
        kinds.emplace(blocking.form, blocking.packed);
        std::ranges::copy(before, static_cast<std::byte*>(c.data));
        const auto step = MakeProductStep(blocking, options, target);
        product.Run(*step, scaling);
        ASSERT_TRUE(ElementsOf(c) == expected)
            << IsaName(isa) << ", seed " << seed << ": " << step->Describe();
      }
    }
    EXPECT_GE(kinds.size(), 17U) << IsaName(isa);
  }
}

INSTANTIATE_TEST_SUITE_P(Types, ProductStepTest,
                         ::testing::Values(DType::kFloat32, DType::kFloat64, DType::kComplex64,
                                           DType::kComplex128),
                         [](const auto& info) { return std::string(DTypeName(info.param)); });

}  // namespace
}  // namespace einloom::testing
