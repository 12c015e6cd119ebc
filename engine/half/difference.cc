#include "engine/half/difference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/call_scope.h"
#include "engine/ranges/search/elements.h"

namespace einloom::half {
namespace {

constexpr int64_t kBlock = 2048;
using Block = std::array<double, kBlock>;

void Load(const Tensor& tensor, int64_t start, int64_t count, Block& block) {
  VisitDType(tensor.dtype, [&]<typename T>(T) {
    const T* elements = static_cast<const T*>(tensor.data) + start;
    for (int64_t i = 0; i < count; ++i) block[i] = ranges::ValueOf(elements[i]);
  });
}

}  // namespace

Difference Compare(const Tensor& wanted, const Tensor& got, double floor) {
  const bool fits = wanted.shape == got.shape;
  Difference difference{fits ? 0 : ranges::kInfinity};
  const int64_t total = ElementCount(wanted.shape);
  Block x;
  Block y;
  for (int64_t start = 0; start < total; start += kBlock) {
    CurrentContext().ThrowIfStopped();
    const int64_t count = std::min(kBlock, total - start);
    Load(wanted, start, count, x);
    Load(fits ? got : wanted, start, count, y);
    for (int64_t i = 0; i < count; ++i) {
      if (!std::isfinite(x[i]) || x[i] < floor) continue;
      const double distance = std::isnan(y[i]) ? ranges::kInfinity : std::abs(x[i] - y[i]);
      difference.absolute = std::max(difference.absolute, distance);
      difference.magnitude = std::max(difference.magnitude, std::abs(x[i]));
      difference.squares += distance * distance;
      difference.magnitude_squares += x[i] * x[i];
    }
  }
  // Integers beyond 2^53 may differ and be the same double.
  if (difference.absolute == 0 && total > 0 && KindOf(wanted.dtype) == DTypeKind::kInteger &&
      wanted.dtype == got.dtype &&
      std::memcmp(wanted.data, got.data, ByteSize(wanted.dtype, wanted.shape)) != 0)
    difference.absolute = 1;
  return difference;
}

}  // namespace einloom::half
