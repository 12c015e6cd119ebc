#include "engine/exec/rescale.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "engine/exec/wide_number.h"

namespace einloom {
namespace {

constexpr size_t kNumbersPerPoll = 1 << 16;

template <typename T, typename Visit>
void InChunks(std::span<std::byte> tensor, WorkMeter& meter, const Visit& visit) {
  std::span<T> rest(reinterpret_cast<T*>(tensor.data()), tensor.size() / sizeof(T));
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

// An element has `kParts` numbers, and the size of its largest finite one.
template <typename Real, size_t kParts>
Magnitude MagnitudeAs(std::span<std::byte> tensor, WorkMeter& meter) {
  using Limits = std::numeric_limits<Real>;
  std::array<Real, 8> most = {};  // Several, so that no comparison waits for the one before.
  auto least = most;
  least.fill(Limits::max());
  InChunks<std::array<Real, kParts>>(tensor, meter, [&](auto elements) {
    for (size_t i = 0; i < elements.size(); ++i) {
      Real size = 0;
      for (const Real part : elements[i])
        size = std::max(size, std::abs(part) <= Limits::max() ? std::abs(part) : 0);
      const size_t lane = i % most.size();
      most[lane] = std::max(most[lane], size);
      least[lane] = std::min(least[lane], size != 0 ? size : Limits::max());
    }
  });
  const Real largest = std::ranges::max(most);
  if (largest == 0) return {};
  const int exponent = std::ilogb(largest) + 1;
  return {exponent, 2 * (std::ilogb(std::ranges::min(least)) - exponent) < Limits::min_exponent};
}

template <typename Real>
Magnitude MagnitudeAs(DType dtype, std::span<std::byte> tensor, WorkMeter& meter) {
  return IsComplex(dtype) ? MagnitudeAs<Real, 2>(tensor, meter)
                          : MagnitudeAs<Real, 1>(tensor, meter);
}

template <typename T>
std::optional<int64_t> ShareExponentAs(std::span<std::byte>& tensor, WorkMeter& meter) {
  std::optional<int64_t> most;
  InChunks<Wide<T>>(tensor, meter, [&](std::span<Wide<T>> numbers) {
    for (const auto& [mantissa, exponent] : numbers) {
      if (FiniteSize(mantissa) != 0) most = std::max(most.value_or(exponent), exponent);
    }
  });
  std::byte* next = tensor.data();
  InChunks<Wide<T>>(tensor, meter, [&](std::span<Wide<T>> numbers) {
    for (const auto& [mantissa, exponent] : numbers) {
      const int64_t shift = std::clamp<int64_t>(exponent - most.value_or(0), INT32_MIN, 0);
      const T plain = Ldexp(mantissa, static_cast<int>(shift));
      std::memcpy(next, &plain, sizeof(T));
      next += sizeof(T);
    }
  });
  tensor = {tensor.data(), next};
  return most;
}

template <typename Real>
bool IsAllFiniteAs(std::span<std::byte> tensor, WorkMeter& meter) {
  bool is_finite = true;
  InChunks<Real>(tensor, meter, [&](std::span<Real> numbers) {
    is_finite = is_finite && std::ranges::all_of(numbers, [](Real x) { return std::isfinite(x); });
  });
  return is_finite;
}

bool IsSingle(DType dtype) { return RealPartOf(dtype) == DType::kFloat32; }

}  // namespace

void Rescale(DType dtype, std::span<std::byte> tensor, int64_t shift, WorkMeter& meter) {
  (IsSingle(dtype) ? RescaleAs<float> : RescaleAs<double>)(tensor, shift, meter);
}

Magnitude Normalize(DType dtype, std::span<std::byte> tensor, WorkMeter& meter) {
  const Magnitude magnitude = IsSingle(dtype) ? MagnitudeAs<float>(dtype, tensor, meter)
                                              : MagnitudeAs<double>(dtype, tensor, meter);
  if (magnitude.exponent) Rescale(dtype, tensor, -*magnitude.exponent, meter);
  return magnitude;
}

std::optional<int64_t> ShareExponent(DType dtype, std::span<std::byte>& tensor, WorkMeter& meter) {
  return IsComplex(dtype) ? ShareExponentAs<std::complex<double>>(tensor, meter)
                          : ShareExponentAs<double>(tensor, meter);
}

bool IsAllFinite(DType dtype, std::span<std::byte> tensor, WorkMeter& meter) {
  return (IsSingle(dtype) ? IsAllFiniteAs<float> : IsAllFiniteAs<double>)(tensor, meter);
}

}  // namespace einloom
