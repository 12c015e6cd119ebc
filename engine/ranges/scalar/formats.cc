// The values that each type holds, and rounding to them.
#include <array>
#include <bit>
#include <cmath>

#include "engine/ranges/interval.h"

namespace einloom::ranges {
namespace {

template <typename T>
constexpr Format FormatLike() {
  using Limits = std::numeric_limits<T>;
  Format format{static_cast<double>(Limits::lowest()), static_cast<double>(Limits::max())};
  if constexpr (!Limits::is_integer) {
    format.unit = Limits::epsilon() / 2;
    format.normal = Limits::min();
    format.tiny = Limits::denorm_min();
  }
  return format;
}

constexpr std::array<Format, kAllDTypes.size()> kFormats = {
    FormatLike<bool>(),
    FormatLike<int8_t>(),
    FormatLike<uint8_t>(),
    FormatLike<int16_t>(),
    FormatLike<uint16_t>(),
    FormatLike<int32_t>(),
    FormatLike<uint32_t>(),
    FormatLike<int64_t>(),
    FormatLike<uint64_t>(),
    Format{-65504, 65504, 0x1p-11, 0x1p-14, 0x1p-24},
    Format{-0x1.fep127, 0x1.fep127, 0x1p-8, 0x1p-126, 0x1p-133},
    FormatLike<float>(),
    FormatLike<double>(),
    FormatLike<float>(),
    FormatLike<double>()};

// `to_integer` rounds in the direction wanted. A float may come out beyond the type's ends.
template <typename ToInteger>
double OnGrid(double x, const Format& format, ToInteger to_integer) {
  if (format.unit == 0) return std::clamp(to_integer(x), format.least, format.most);
  if (!std::isfinite(x)) return x;
  constexpr uint64_t kExponent = uint64_t{0x7ff} << 52;
  const auto binade = std::bit_cast<double>(std::bit_cast<uint64_t>(x) & kExponent);
  const double spacing = std::max(binade * (2 * format.unit), format.tiny);
  return to_integer(x / spacing) * spacing;
}

}  // namespace

const Format& FormatOf(DType dtype) { return kFormats[static_cast<size_t>(dtype)]; }

double RoundNearest(double x, DType dtype) {
  if (dtype == DType::kFloat32) return static_cast<float>(x);
  if (dtype == DType::kFloat64) return x;
  const Format& format = FormatOf(dtype);
  const double rounded = OnGrid(x, format, [](double y) { return std::nearbyint(y); });
  return rounded > format.most || rounded < format.least ? rounded * kInfinity : rounded;
}

double RoundUp(double x, DType dtype) {
  if (dtype == DType::kFloat32) {
    const auto nearest = static_cast<float>(x);
    if (!(nearest < x)) return nearest;
    // Floats of one sign are in the order of their bits.
    return std::bit_cast<float>(std::bit_cast<int32_t>(nearest) + (x > 0 ? 1 : -1));
  }
  if (dtype == DType::kFloat64) return x;
  const Format& format = FormatOf(dtype);
  const double rounded = OnGrid(x, format, [](double y) { return std::ceil(y); });
  if (rounded > format.most) return kInfinity;
  return std::isfinite(x) ? std::max(rounded, format.least) : rounded;
}

double RoundDown(double x, DType dtype) {
  if (KindOf(dtype) >= DTypeKind::kFloat) return -RoundUp(-x, dtype);
  return OnGrid(x, FormatOf(dtype), [](double y) { return std::floor(y); });
}

double RoundingError(double roundings, DType dtype) {
  return std::expm1(roundings * std::log1p(FormatOf(dtype).unit)) * (1 + 0x1p-40);
}

}  // namespace einloom::ranges
