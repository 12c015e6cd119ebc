#include "engine/runtime/rescale.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace einloom {
namespace {

constexpr size_t kNumbersPerPoll = 1 << 16;

template <typename Real, typename Visit>
void InChunks(std::span<std::byte> tensor, WorkMeter& meter, const Visit& visit) {
  std::span<Real> rest(reinterpret_cast<Real*>(tensor.data()), tensor.size() / sizeof(Real));
  while (!rest.empty()) {
    const size_t count = std::min(rest.size(), kNumbersPerPoll);
    visit(rest.first(count));
    rest = rest.subspan(count);
    meter.Add(static_cast<double>(count));
  }
}

template <typename Real>
void RescaleAs(std::span<std::byte> tensor, int64_t shift, WorkMeter& meter) {
  // The whole factor may be out of the type's range. Three of the largest take any number past it.
  constexpr int64_t kLargest = std::numeric_limits<Real>::max_exponent - 2;
  for (shift = std::clamp(shift, -3 * kLargest, 3 * kLargest); shift != 0;) {
    const int64_t part = std::clamp(shift, -kLargest, kLargest);
    const Real factor = std::ldexp(Real{1}, static_cast<int>(part));
    InChunks<Real>(tensor, meter, [factor](std::span<Real> numbers) {
      for (Real& number : numbers) number *= factor;
    });
    shift -= part;
  }
}

template <typename Real>
std::optional<int64_t> ExponentAs(std::span<std::byte> tensor, WorkMeter& meter) {
  std::array<Real, 8> most = {};  // Several, so that no comparison waits for the one before.
  InChunks<Real>(tensor, meter, [&](std::span<Real> numbers) {
    for (size_t i = 0; i < numbers.size(); ++i) {
      const Real size = std::abs(numbers[i]);
      Real& lane = most[i % most.size()];
      lane = std::max(lane, size <= std::numeric_limits<Real>::max() ? size : 0);
    }
  });
  const Real largest = std::ranges::max(most);
  if (largest == 0) return std::nullopt;
  return std::ilogb(largest) + 1;
}

bool IsSingle(DType dtype) { return RealPartOf(dtype) == DType::kFloat32; }

}  // namespace

void Rescale(DType dtype, std::span<std::byte> tensor, int64_t shift, WorkMeter& meter) {
  (IsSingle(dtype) ? RescaleAs<float> : RescaleAs<double>)(tensor, shift, meter);
}

std::optional<int64_t> Normalize(DType dtype, std::span<std::byte> tensor, WorkMeter& meter) {
  const std::optional<int64_t> exponent =
      (IsSingle(dtype) ? ExponentAs<float> : ExponentAs<double>)(tensor, meter);
  if (exponent) Rescale(dtype, tensor, -*exponent, meter);
  return exponent;
}

}  // namespace einloom
