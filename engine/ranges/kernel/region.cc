#include "engine/ranges/kernel/region.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>

namespace einloom::ranges::kernel {
namespace {

// The same offsets, by summands from 0 with positive strides that differ, the longest first.
Region Normalise(const Region& region) {
  Region normal{region.start};
  for (const Summand& summand : region.summands) {
    normal.start += summand.stride * (summand.stride > 0 ? summand.lo : summand.hi);
    if (summand.stride == 0 || summand.lo == summand.hi) continue;
    const int64_t stride = std::abs(summand.stride);
    auto place =
        std::ranges::lower_bound(normal.summands, stride, std::greater(), &Summand::stride);
    if (place == normal.summands.end() || place->stride != stride)
      place = normal.summands.insert(place, {.stride = stride});
    place->hi += summand.hi - summand.lo;
  }
  return normal;
}

// Whether normal summands may add up to `target`.
bool MayReach(std::span<const Summand> summands, int64_t target) {
  if (summands.empty() || target < 0) return target == 0;
  const Summand& longest = summands[0];
  int64_t rest = 0;
  int64_t divisor = longest.stride;
  for (const Summand& summand : summands.subspan(1)) {
    rest += summand.stride * summand.hi;
    divisor = std::gcd(divisor, summand.stride);
  }
  if (target % divisor != 0) return false;
  const int64_t least = (std::max<int64_t>(target - rest, 0) + longest.stride - 1) / longest.stride;
  const int64_t most = std::min(target / longest.stride, longest.hi);
  if (most - least > 1) return true;
  for (int64_t count = least; count <= most; ++count) {
    if (MayReach(summands.subspan(1), target - count * longest.stride)) return true;
  }
  return false;
}

// Expresses a normal region by its positions along normal axes, if it stays within them.
std::optional<std::vector<Span>> Locate(const Region& region, std::span<const Summand> axes) {
  if (region.start < 0) return std::nullopt;
  std::vector<Span> spans;
  int64_t rest = region.start;
  for (const Summand& axis : axes) {
    const int64_t position = std::min(rest / axis.stride, axis.hi);
    spans.push_back({position, position});
    rest -= position * axis.stride;
  }
  if (rest != 0) return std::nullopt;
  for (const Summand& summand : region.summands) {
    const auto axis = std::ranges::find_if(axes, [&](const Summand& each) {
      return each.hi > 0 && summand.stride % each.stride == 0;
    });
    if (axis == axes.end()) return std::nullopt;
    Span& span = spans[axis - axes.begin()];
    span.hi += summand.stride / axis->stride * summand.hi;
    if (span.hi > axis->hi) return std::nullopt;
  }
  return spans;
}

}  // namespace

bool Region::IsOneCell() const {
  return std::ranges::find(summands, kNoValue, &Summand::symbol) == summands.end();
}

bool Region::IsModest() const {
  constexpr size_t kMostSteps = 12;
  const auto size = [](int64_t x) { return std::abs(static_cast<double>(x)); };
  double reach = size(start);
  for (const Summand& summand : summands)
    reach += size(summand.stride) * std::max({1.0, size(summand.lo), size(summand.hi)});
  return reach < 0x1p52 && summands.size() <= kMostSteps;
}

Interval Region::Offsets() const {
  int64_t lo = start;
  int64_t hi = start;
  for (const Summand& summand : summands) {
    lo += std::min(summand.stride * summand.lo, summand.stride * summand.hi);
    hi += std::max(summand.stride * summand.lo, summand.stride * summand.hi);
  }
  return {static_cast<double>(lo), static_cast<double>(hi)};
}

Region Combine(Region a, int64_t factor, const Region& b) {
  a.start += factor * b.start;
  for (Summand summand : b.summands) {
    summand.stride *= factor;
    const auto same = std::ranges::find(a.summands, summand.symbol, &Summand::symbol);
    if (summand.symbol == kNoValue || same == a.summands.end()) {
      a.summands.push_back(summand);
    } else {
      same->stride += summand.stride;
    }
  }
  std::erase_if(a.summands, [](const Summand& summand) { return summand.stride == 0; });
  return a;
}

Region Forget(const Region& region, ValueId first) {
  Region wider = region;
  for (Summand& summand : wider.summands) {
    if (summand.symbol >= first) summand.symbol = kNoValue;
  }
  return wider;
}

bool Mentions(const Region& region, ValueId first) {
  return std::ranges::any_of(region.summands,
                             [&](const Summand& summand) { return summand.symbol >= first; });
}

bool MayOverlap(const Region& a, const Region& b) {
  if (a.summands.empty() && b.summands.empty()) return a.start == b.start;
  const Region distance = Normalise(Combine(a, -1, b));
  return MayReach(distance.summands, -distance.start);
}

bool Covers(const Region& outer, const Region& inner) {
  if (outer.summands.empty() && inner.summands.empty()) return outer.start == inner.start;
  Region corner;
  Region extent{outer.start};
  for (const Summand& summand : outer.summands)
    (summand.symbol == kNoValue ? extent : corner).summands.push_back(summand);
  extent = Normalise(extent);
  corner.start = extent.start;
  // Rows with no gap between them are one run.
  std::vector<Summand>& axes = extent.summands;
  for (size_t i = axes.size(); i-- > 1;) {
    const int64_t ratio = axes[i - 1].stride / axes[i].stride;
    if (axes[i - 1].stride % axes[i].stride != 0 || ratio > axes[i].hi + 1) continue;
    axes[i - 1] = {.stride = axes[i].stride, .hi = axes[i].hi + ratio * axes[i - 1].hi};
    axes.erase(axes.begin() + static_cast<ptrdiff_t>(i));
  }
  return Locate(Normalise(Combine(inner, -1, corner)), axes).has_value();
}

std::vector<Span> SpansOf(const Region& region, const Shape& shape) {
  std::vector<Summand> axes(shape.size());
  int64_t count = 1;
  for (size_t axis = shape.size(); axis-- > 0; count *= shape[axis])
    axes[axis] = {.stride = count, .hi = shape[axis] - 1};
  if (std::optional<std::vector<Span>> spans = Locate(Normalise(region), axes)) return *spans;

  // The spans of the run from its first cell to its last.
  const Interval offsets = region.Offsets();
  const int64_t first = std::clamp<int64_t>(static_cast<int64_t>(offsets.lo), 0, count - 1);
  const int64_t last = std::clamp<int64_t>(static_cast<int64_t>(offsets.hi), 0, count - 1);
  std::vector<Span> spans;
  for (const Summand& axis : axes) {
    const int64_t lo = first / axis.stride;
    const int64_t hi = last / axis.stride;
    const int64_t size = axis.hi + 1;
    spans.push_back(lo / size == hi / size ? Span{lo % size, hi % size} : Span{0, axis.hi});
  }
  return spans;
}

}  // namespace einloom::ranges::kernel
