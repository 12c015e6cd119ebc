// A number with an exponent of its own, which no product takes out of range. A contraction with a
// separate exponent falls back on these when the elements of one tensor are too far apart in size
// to share one.
#ifndef ENGINE_EXEC_WIDE_NUMBER_H_
#define ENGINE_EXEC_WIDE_NUMBER_H_

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <tuple>

#include "engine/core/dtype.h"

namespace einloom {

// It stands for mantissa * 2^exponent. The exponent of a zero, an infinity or a NaN means nothing.
template <typename T>  // double, or its complex.
struct Wide {
  T mantissa{};
  int64_t exponent = 0;
};

inline int64_t WideSize(DType dtype) {
  return IsComplex(dtype) ? sizeof(Wide<std::complex<double>>) : sizeof(Wide<double>);
}

inline double FiniteSize(double x) { return std::isfinite(x) ? std::abs(x) : 0; }
inline double FiniteSize(std::complex<double> x) {
  return std::max(FiniteSize(x.real()), FiniteSize(x.imag()));
}

// x * 2^shift, for a shift that is not positive. Below `least`, what is finite becomes 0.
inline double ShiftedDown(double x, int64_t shift, int64_t least) {
  if (shift < least) return std::isfinite(x) ? 0 : x;
  using Limits = std::numeric_limits<double>;
  return x * std::bit_cast<double>((shift + Limits::max_exponent - 1) << (Limits::digits - 1));
}
inline std::complex<double> ShiftedDown(std::complex<double> x, int64_t shift, int64_t least) {
  return {ShiftedDown(x.real(), shift, least), ShiftedDown(x.imag(), shift, least)};
}

inline double Ldexp(double x, int shift) { return std::ldexp(x, shift); }
inline std::complex<double> Ldexp(std::complex<double> x, int shift) {
  return {std::ldexp(x.real(), shift), std::ldexp(x.imag(), shift)};
}

// With the mantissa's size between 0.5 and 1, as it is in a tensor.
template <typename T>
Wide<T> Normalized(const Wide<T>& x) {
  const double size = FiniteSize(x.mantissa);
  if (size == 0) return {x.mantissa};
  int shift = 0;
  std::frexp(size, &shift);
  return {Ldexp(x.mantissa, -shift), x.exponent + shift};
}

// The mantissas need not be normalised, but are far from the ends of a double's range.
template <typename T>
Wide<T> operator+(const Wide<T>& x, const Wide<T>& y) {
  constexpr int64_t kLeastShift = std::numeric_limits<double>::min_exponent;
  if (x.mantissa == T{}) return y;
  if (y.mantissa == T{}) return x;
  const auto& [larger, smaller] = x.exponent >= y.exponent ? std::tie(x, y) : std::tie(y, x);
  const int64_t shift = smaller.exponent - larger.exponent;
  return {larger.mantissa + ShiftedDown(smaller.mantissa, shift, kLeastShift), larger.exponent};
}

}  // namespace einloom

#endif  // ENGINE_EXEC_WIDE_NUMBER_H_
