#include "engine/steps/permute_step.h"

#include <gtest/gtest.h>

#include <set>

#include "engine/steps/plain_steps.h"
#include "tests/engine/steps/random_product.h"

namespace einloom::testing {
namespace {

void CheckMethods(Isa isa, int seed, std::set<std::string>& seen) {
  std::mt19937_64 random(seed);
  const DType dtype = kSimdTypes[seed % 4];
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
  FillWithFractions(from, random);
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
  for (const PermuteMethod& method : PermuteMethods(axes, dtype, target)) {
    SetBytes(to, before);
    const auto step = MakePermuteStep(axes, dtype, method, target);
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

}  // namespace
}  // namespace einloom::testing
