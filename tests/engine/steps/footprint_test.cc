#include "engine/steps/footprint.h"

#include <gtest/gtest.h>

#include <set>

#include "engine/core/memory_pool.h"
#include "engine/kernels/lookahead.h"
#include "tests/engine/steps/random_product.h"

namespace einloom::testing {
namespace {

// The offsets of the 4-byte words of A's block.
std::vector<int64_t> WordsOf(const Axes& axes, int64_t element_bytes) {
  std::vector<int64_t> words;
  for (int64_t at = 0; at < element_bytes; at += 4) words.push_back(at);
  for (const Axis& axis : axes) {
    const size_t count = words.size() * (axis.block - 1);
    for (size_t i = 0; i < count; ++i)
      words.push_back(words[i] + axis.stride[kSideA] * element_bytes);
  }
  return words;
}

TEST(FootprintTest, ALineTableHoldsExactlyTheLinesOfItsBlock) {
  alignas(kCacheLineBytes) const std::array<std::byte, kCacheLineBytes> line = {};
  for (int seed = 0; seed < Seeds(500); ++seed) {
    std::mt19937_64 random(seed);
    Shape shape(Pick(random, 0, 4));
    for (int64_t& extent : shape) extent = Pick(random, 0, 1) == 0 ? 16 : Pick(random, 1, 40);
    const Strides strides = RandomStrides(shape, true, random);
    Axes axes;
    for (size_t i = 0; i < shape.size(); ++i)
      axes.push_back({shape[i],
                      {strides[i], 0, 0},
                      Pick(random, 1, std::min<int64_t>(shape[i], shape.size() > 2 ? 6 : 40))});
    const int64_t bytes = int64_t{4} << seed % 3;
    const LineTable table(axes, kSideA, bytes);
    for (const int64_t start : {0, 4, 32, 60}) {
      std::set<int64_t> touched;
      for (const int64_t word : WordsOf(axes, bytes))
        touched.insert((start + word) & -kCacheLineBytes);
      std::set<int64_t> listed;
      for (const int32_t at : table.For(&line[start]))
        listed.insert((start + at * kLookaheadUnit) & -kCacheLineBytes);
      ASSERT_EQ(listed, touched) << "seed " << seed << ", start " << start;
    }
  }
}

TEST(FootprintTest, CountsTheStretchesOfABlock) {
  const Footprint footprint =
      FootprintOf(Axes{{1024, {1, 0, 0}, 32}, {9, {1024, 0, 0}, 5}}, kSideA, 4);
  EXPECT_EQ(footprint.stretches, 5);
  EXPECT_EQ(footprint.Lines(), 10);
  EXPECT_TRUE(footprint.HasWholeLines());
  EXPECT_EQ(footprint.RoomIn(4096), 5 * 4096);
}

TEST(FootprintTest, ABlockTooWideForItsOffsetsIsNotPrefetched) {
  EXPECT_TRUE(LineTable(Axes{{2, {int64_t{1} << 40, 0, 0}, 2}}, kSideA, 4).For(nullptr).empty());
}

}  // namespace
}  // namespace einloom::testing
