// Sets of an array's cells, as linear expressions. A summand with a symbol stands for one unknown
// value, such as a loop's index, which is the same wherever the symbol appears. A summand without
// one stands for all of its range at once. So row i of a matrix is `width * i + [0, width - 1]`.
#ifndef ENGINE_RANGES_KERNEL_REGION_H_
#define ENGINE_RANGES_KERNEL_REGION_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/core/tensor.h"
#include "engine/ranges/interval.h"

namespace einloom::ranges::kernel {

using ValueId = int32_t;
inline constexpr ValueId kNoValue = -1;

struct Summand {
  ValueId symbol = kNoValue;
  int64_t stride = 1;
  int64_t lo = 0;
  int64_t hi = 0;

  bool operator==(const Summand&) const = default;
};

struct Region {
  int64_t start = 0;
  std::vector<Summand> summands;

  bool IsOneCell() const;
  // Whether it is small enough for the functions below, whose integers then can't overflow.
  bool IsModest() const;
  Interval Offsets() const;

  bool operator==(const Region&) const = default;
};

inline Region FirstCells(int64_t count) { return {0, {{.hi = count - 1}}}; }

// a + factor * b. A symbol of both keeps its range in `a`.
Region Combine(Region a, int64_t factor, const Region& b);

// The union over all values of the symbols from `first` on.
Region Forget(const Region& region, ValueId first);
// Whether it has a symbol from `first` on.
bool Mentions(const Region& region, ValueId first);

// These two may err only towards overlapping, and towards not covering.
bool MayOverlap(const Region& a, const Region& b);
bool Covers(const Region& outer, const Region& inner);

struct Span {
  int64_t lo = 0;
  int64_t hi = 0;
};

// For each axis of a row-major array, which is not empty, a span that holds the region's cells.
std::vector<Span> SpansOf(const Region& region, const Shape& shape);

}  // namespace einloom::ranges::kernel

#endif  // ENGINE_RANGES_KERNEL_REGION_H_
