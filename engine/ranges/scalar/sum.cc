// Rounded addition is monotone, so a sum is at most that of its terms' upper ends in the same
// order. In any order, n floats are summed to within (n - 1) * unit of the sum of their magnitudes,
// however large n is (Jeannerod and Rump).
#include <cmath>

#include "engine/ranges/scalar/operations.h"

namespace einloom::ranges {
namespace {

// The most that positive and negative terms of these magnitudes come to.
double Upper(double positive, double negative, double error) {
  const double least = std::min(negative, std::numeric_limits<double>::max());
  return (positive == 0 ? 0 : positive * (1 + error)) - least * std::max(0.0, 1 - error);
}

}  // namespace

void Sum::Add(const Interval& term, double count) {
  if (count <= 0 || (term.IsPoint() && term.lo == 0)) return;
  count_ += count;
  seen_ = Join(seen_, term);
  if (scalar::HasInfinity(term)) infinite_count_ += count;
  if (!term.HasNumbers()) {
    has_numbers_ = false;
    return;
  }
  ++additions_;
  lo_positive_ += std::max(term.lo, 0.0) * count;
  lo_negative_ += std::max(-term.lo, 0.0) * count;
  hi_positive_ += std::max(term.hi, 0.0) * count;
  hi_negative_ += std::max(-term.hi, 0.0) * count;
  greatest_lo_ = std::max(greatest_lo_, term.lo);
  least_hi_ = std::min(least_hi_, term.hi);
  whole_ = whole_ && term.lo == std::floor(term.lo) && term.hi == std::floor(term.hi);
}

Interval Sum::Total(DType dtype) const {
  if (count_ == 0) return Point(0);
  if (count_ == 1) return seen_;
  const Format& format = FormatOf(dtype);
  const bool is_float = scalar::IsFloat(dtype);
  const double largest = std::max({lo_positive_, lo_negative_, hi_positive_, hi_negative_});
  const bool exact = whole_ && largest < (is_float ? 1 / format.unit : scalar::kExactIntegers);
  const double error = exact ? 0 : count_ * format.unit + (additions_ + 4) * 0x1p-52;
  double lo = -Upper(lo_negative_, lo_positive_, error);
  double hi = Upper(hi_positive_, hi_negative_, error);
  if (!is_float) {
    if (!has_numbers_) return {};
    // Partial sums may wrap, since they wrap back.
    const bool fits = lo >= format.least && (exact ? hi <= format.most : hi < format.most);
    return fits ? Interval{std::floor(lo) + 0.0, std::ceil(hi)} : AnyNumber(dtype);
  }

  if (seen_.lo >= 0) lo = std::max(lo, greatest_lo_);
  if (seen_.hi <= 0) hi = std::min(hi, least_hi_);
  Interval total;
  if (has_numbers_) {
    total = scalar::Within(AnyNumber(dtype), RoundNearest(lo, dtype) + 0.0,
                           RoundNearest(hi, dtype) + 0.0);
  }
  const bool up = RoundNearest(Upper(hi_positive_, 0, error), dtype) == kInfinity;
  const bool down = RoundNearest(Upper(lo_negative_, 0, error), dtype) == kInfinity;
  total.above = seen_.above || up;
  total.below = seen_.below || down;
  total.nan = seen_.nan;
  total.causes = seen_.causes | (up || down ? kOverflow : 0);
  // An overflow takes two terms, and each infinity needs its own.
  if ((seen_.above && seen_.below && infinite_count_ >= 2) || (up && down && count_ >= 4) ||
      (((up && seen_.below) || (down && seen_.above)) && count_ >= 3)) {
    scalar::AddNan(total, kIndeterminate);
  }
  return total;
}

}  // namespace einloom::ranges
