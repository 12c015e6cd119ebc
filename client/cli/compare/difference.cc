#include "client/cli/compare/difference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/core/element.h"

namespace einloom {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Room for long sums in another order. The 16-bit types sum in float32, so they need fewer units in
// the last place.
double ToleranceOf(DType dtype) {
  if (dtype == DType::kBFloat16) return 5e-2;
  if (dtype == DType::kFloat16) return 1e-2;
  return RealPartOf(dtype) == DType::kFloat32 ? 1e-4 : 1e-10;
}

double Distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : kInfinity;
}

// Returns the largest finite magnitude in `first`.
template <typename T>
double Scan(const T* first, const T* second, int64_t count, Difference& difference) {
  double magnitude = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto a = ConvertElement<double>(first[i]);
    double distance = Distance(a, ConvertElement<double>(second[i]));
    if constexpr (std::is_integral_v<T>) {
      // A double can't tell large neighbours apart.
      distance = static_cast<double>(static_cast<uint64_t>(std::max(first[i], second[i])) -
                                     static_cast<uint64_t>(std::min(first[i], second[i])));
    }
    difference.largest = std::max(difference.largest, distance);
    if (!std::isfinite(a)) continue;
    difference.has_finite = true;
    magnitude = std::max(magnitude, std::abs(a));
  }
  return magnitude;
}

std::string TypeOf(const Tensor& tensor) {
  return fmt::format("{} {}", DTypeName(tensor.dtype), FormatShape(tensor.shape));
}

}  // namespace

Difference MeasureDifference(const Tensor& first, const Tensor& second,
                             std::optional<double> tolerance) {
  if (first.dtype != second.dtype || first.shape != second.shape) {
    return {.largest = kInfinity, .misfit = TypeOf(first) + " against " + TypeOf(second)};
  }
  const Tensor a = ToRowMajor(first);
  const Tensor b = ToRowMajor(second);
  const int64_t count = ElementCount(a.shape) * (IsComplex(a.dtype) ? 2 : 1);
  Difference difference;
  const double magnitude = VisitDType(RealPartOf(a.dtype), [&]<typename T>(T) {
    return Scan(static_cast<const T*>(a.data), static_cast<const T*>(b.data), count, difference);
  });
  if (KindOf(a.dtype) >= DTypeKind::kFloat) {
    difference.allowed = std::min(magnitude * tolerance.value_or(ToleranceOf(a.dtype)),
                                  std::numeric_limits<double>::max());
  }
  return difference;
}

}  // namespace einloom
