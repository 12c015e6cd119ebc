#include "engine/steps/permute_step.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <set>

#include "engine/steps/plain_steps.h"
#include "tests/engine/steps/random_product.h"

namespace einloom::testing {
namespace {

void CheckMethods(Isa isa, int seed, std::set<std::string>& seen) {
  std::mt19937_64 random(seed);
  const DType dtype =
      seed % 2 == 0 ? kSimdTypes[seed / 2 % 4] : kAllDTypes[seed / 2 % kAllDTypes.size()];
  Shape shape(Pick(random, 1, seed % 5 == 0 ? 14 : 4));
  const bool whole_lines = Pick(random, 0, 1) == 0;
  int64_t room = 40000;
  for (auto extent = shape.rbegin(); extent != shape.rend(); ++extent) {
    *extent = whole_lines && extent == shape.rbegin()
                  ? 16 * Pick(random, 1, 20)
                  : std::min(room, Pick(random, 2, shape.size() > 4 ? 3 : 150));
    room /= *extent;
  }
  const Tensor from = GuardedTensor(dtype, shape, RandomStrides(shape, true, random), random);
  FillWithBits(from, random);
  const Tensor to = whole_lines
                        ? TensorAtLine(seed % 3 > 0, dtype, shape, RowMajorStrides(shape), random)
                        : GuardedTensor(dtype, shape, RandomStrides(shape, false, random), random);
  Axes axes;
  for (size_t i = 0; i < shape.size(); ++i)
    axes.push_back({shape[i], {from.strides[i], 0, to.strides[i]}});
  axes = Simplify(axes);
  const Target target = TinyTarget(isa, random);
  const std::string before = BytesOf(to);
  RunStep(*MakeConvertStep(axes, {dtype, dtype}, target), {from, from, to});
  const std::string expected = BytesOf(to);
  const Casts casts = *CastsBetween(dtype, dtype, isa);
  for (const PermuteMethod& method : PermuteMethods(axes, casts, target)) {
    SetBytes(to, before);
    const auto step = MakePermuteStep(axes, casts, method, target);
    RunStep(*step, {from, from, to});
    ASSERT_TRUE(BytesOf(to) == expected)
        << IsaName(isa) << ", seed " << seed << ": " << step->Describe();
    if (whole_lines && seed % 3 > 0) seen.insert(step->Describe());
    if (method.prefetches) seen.insert("prefetches");
  }
}

TEST(PermuteStepTest, EveryMethodAgreesWithThePlainLoop) {
  for (const Isa isa : SimdIsas()) {
    std::set<std::string> seen;
    for (int seed = 0; seed < Seeds(200) && !HasFailure(); ++seed) CheckMethods(isa, seed, seen);
    for (const char* path : {"prefetches", "permute by runs", "permute by runs; streams",
                             "permute by transposed tiles", "permute by transposed tiles; streams"})
      EXPECT_TRUE(seen.contains(path)) << path << " on " << IsaName(isa);
  }
}

// Each value of 8 or 16 bits is met, and each place at which a float32 may be rounded to one.
TEST(PermuteStepTest, EveryConversionAgreesWithThePlainLoopOnEveryValue) {
  std::mt19937_64 random(1);
  constexpr int64_t kCount = (8 << 16) - 1;
  for (const Isa isa : SimdIsas()) {
    int conversions = 0;
    for (const DType from : kAllDTypes) {
      const Tensor source = GuardedTensor(from, {kCount}, {1}, random);
      for (int64_t i = 0; i < kCount; ++i) {
        const int64_t low =
            std::array{0, 1, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001}[i >> 16];
        const int64_t bits = ElementSize(from) == 4 ? i << 16 | low : i;
        std::memcpy(static_cast<char*>(source.data) + i * ElementSize(from), &bits,
                    std::min<int64_t>(ElementSize(from), 8));
      }
      for (const DType to : kAllDTypes) {
        const std::optional<Casts> casts = CastsBetween(from, to, isa);
        if (from == to || !casts) continue;
        ++conversions;
        const Tensor result = AllocateTensor(to, {kCount});
        const Axes axes = {{kCount, {1, 0, 1}}};
        RunStep(*MakeConvertStep(axes, {from, to}, {isa}), {source, source, result});
        const std::vector<Number> expected = ElementsOf(result);
        RunStep(*MakePermuteStep(axes, *casts, {}, {isa}), {source, source, result});
        EXPECT_TRUE(std::ranges::equal(ElementsOf(result), expected,
                                       [](Number x, Number y) {
                                         return std::signbit(x.real()) == std::signbit(y.real()) &&
                                                (x == y ||
                                                 (std::isnan(x.real()) && std::isnan(y.real())));
                                       }))
            << DTypeName(from) << " to " << DTypeName(to) << " on " << IsaName(isa);
      }
    }
    EXPECT_EQ(conversions, 18);
  }
}

}  // namespace
}  // namespace einloom::testing
