// Goes through some axes of several arrays by blocks, whose elements it finds through tables. So
// many short axes cost no more than one long one.
#ifndef ENGINE_STEPS_TERM_BLOCKS_H_
#define ENGINE_STEPS_TERM_BLOCKS_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "engine/core/polynomial.h"
#include "engine/core/shape.h"

namespace einloom {

inline constexpr size_t kTermArrays = 5;
using TermOffsets = std::array<int64_t, kTermArrays>;  // In elements.

struct TermAxis {
  int64_t extent = 1;
  TermOffsets strides = {};
};
using TermAxes = std::vector<TermAxis>;  // Innermost first.

inline TermOffsets operator+(TermOffsets a, const TermOffsets& b) {
  for (size_t i = 0; i < kTermArrays; ++i) a[i] += b[i];
  return a;
}

class TermBlocks {
 public:
  struct Block {
    TermOffsets first = {};
    int64_t length = 1;
  };

  TermBlocks(const TermAxes& axes, int64_t longest) {
    for (std::vector<int64_t>& table : tables_) table = {0};
    for (const TermAxis& axis : axes) {
      const int64_t inner = length();
      const int64_t taken = outer_.empty() ? std::min(axis.extent, longest / inner) : 1;
      for (size_t array = 0; array < kTermArrays; ++array) {
        std::vector<int64_t>& table = tables_[array];
        if (inner == 1) steps_[array] = axis.strides[array];
        if (taken > 1 && steps_[array].value_or(0) * inner != axis.strides[array])
          steps_[array].reset();
        for (int64_t i = inner; i < inner * taken; ++i)
          table.push_back(table[i - inner] + axis.strides[array]);
      }
      if (taken == axis.extent) continue;
      if (outer_.empty()) last_length_ = inner * ((axis.extent - 1) % taken + 1);
      TermAxis& loop = outer_.emplace_back(TermAxis{CeilDiv(axis.extent, taken), axis.strides});
      for (int64_t& stride : loop.strides) stride *= taken;
      count_ = CheckedProduct(count_, loop.extent);
    }
  }

  int64_t count() const { return count_; }
  int64_t length() const { return std::ssize(tables_[0]); }  // Of the longest block.
  double elements() const { return static_cast<double>(count_) * static_cast<double>(length()); }
  int64_t table_bytes() const { return length() * int64_t{sizeof(TermOffsets)}; }

  // From a block's first element to each of its own.
  const std::vector<int64_t>& table(size_t array) const { return tables_[array]; }

  std::optional<int64_t> step(size_t array) const { return steps_[array]; }  // If it is even.

  TermOffsets Within(int64_t i) const {
    TermOffsets offsets;
    for (size_t array = 0; array < kTermArrays; ++array) offsets[array] = tables_[array][i];
    return offsets;
  }

  Block At(int64_t index) const {
    Block block{.length = length()};
    if (!outer_.empty() && (index + 1) % outer_[0].extent == 0) block.length = last_length_;
    for (const TermAxis& loop : outer_) {
      for (size_t array = 0; array < kTermArrays; ++array)
        block.first[array] += index % loop.extent * loop.strides[array];
      index /= loop.extent;
    }
    return block;
  }

 private:
  std::array<std::vector<int64_t>, kTermArrays> tables_;
  std::array<std::optional<int64_t>, kTermArrays> steps_;
  TermAxes outer_;
  int64_t count_ = 1;
  int64_t last_length_ = 1;
};

}  // namespace einloom

#endif  // ENGINE_STEPS_TERM_BLOCKS_H_
