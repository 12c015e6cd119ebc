#include "engine/kernels/plain.h"

#include <type_traits>

#include "engine/core/element.h"

namespace einloom {
namespace {

// Unsigned, so that overflow wraps and the narrow types are not promoted to int.
template <typename T>
using Wrapping = std::common_type_t<std::make_unsigned_t<T>, unsigned>;

template <typename T>
T Times(T x, T y) {
  if constexpr (std::is_same_v<T, BoolByte>) {
    return {x.byte != 0 && y.byte != 0};
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<Wrapping<T>>(x) * static_cast<Wrapping<T>>(y));
  } else if constexpr (kIsComplex<T>) {
    // As NumPy and the SIMD kernels do: std::complex would turn some NaNs back into infinities.
    return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
  } else {
    return x * y;
  }
}

template <typename T>
T Plus(T x, T y) {
  if constexpr (std::is_same_v<T, BoolByte>) {
    return {x.byte != 0 || y.byte != 0};
  } else {
    return static_cast<T>(x + y);
  }
}

template <typename From, typename To>
void Convert(int64_t count, InputRun from, OutputRun to) {
  const auto* source = static_cast<const From*>(from.data);
  auto* destination = static_cast<To*>(to.data);
  for (int64_t i = 0; i < count; ++i) {
    destination[i * to.stride] = ConvertElement<To>(source[i * from.stride]);
  }
}

// Inlined at each call, so that those with constant strides are vectorised.
template <typename T>
[[gnu::always_inline]] inline void ProductLoop(int64_t count, const T* __restrict a,
                                               int64_t a_stride, const T* __restrict b,
                                               int64_t b_stride, T* __restrict c,
                                               int64_t c_stride) {
  for (int64_t i = 0; i < count; ++i) {
    c[i * c_stride] = Plus(c[i * c_stride], Times(a[i * a_stride], b[i * b_stride]));
  }
}

template <typename T>
void Product(int64_t count, InputRun a, InputRun b, OutputRun c, bool accumulate) {
  if (b.stride == 0) std::swap(a, b);
  const auto* x = static_cast<const T*>(a.data);
  const auto* y = static_cast<const T*>(b.data);
  auto* z = static_cast<T*>(c.data);
  if (c.stride == 0) {
    T sum{};
    if (a.stride == 1 && b.stride == 1) {
      ProductLoop(count, x, 1, y, 1, &sum, 0);
    } else {
      ProductLoop(count, x, a.stride, y, b.stride, &sum, 0);
    }
    *z = accumulate ? Plus(*z, sum) : sum;
    return;
  }
  for (int64_t i = 0; i < (accumulate ? 0 : count); ++i) z[i * c.stride] = T{};
  if (a.stride == 0 && b.stride == 1 && c.stride == 1) {
    ProductLoop(count, x, 0, y, 1, z, 1);
  } else {
    ProductLoop(count, x, a.stride, y, b.stride, z, c.stride);
  }
}

// A real factor scales each part alone, so that an infinite part leaves the other as it is.
template <typename T>
T Scaled(T x, std::complex<double> factor) {
  if constexpr (kIsComplex<T>) {
    if (factor.imag() == 0) return x * static_cast<typename T::value_type>(factor.real());
  }
  if constexpr (std::is_integral_v<T>) {
    const double whole = factor.real();
    return Times(x, whole < 0 ? static_cast<T>(static_cast<int64_t>(whole))
                              : static_cast<T>(static_cast<uint64_t>(whole)));
  } else {
    return Times(x, ConvertElement<T>(factor));
  }
}

template <typename T>
void Scale(int64_t count, void* x, const void* y, const Scaling& scaling, bool conjugate) {
  auto* values = static_cast<T*>(x);
  const auto* addends = static_cast<const T*>(y);
  const auto [alpha, beta] = scaling;
  if constexpr (kIsComplex<T>) {
    for (int64_t i = 0; i < (conjugate ? count : 0); ++i) values[i] = std::conj(values[i]);
  }
  if (alpha != 1.0) {
    for (int64_t i = 0; i < count; ++i) values[i] = Scaled(values[i], alpha);
  }
  if (beta != 0.0) {
    for (int64_t i = 0; i < count; ++i) values[i] = Plus(values[i], Scaled(addends[i], beta));
  }
}

// Calls `visit` with the type that arithmetic on `dtype` is done in. Signed and unsigned integers
// of one width have the same bits in their sums and products.
template <typename Visitor>
auto VisitArithmeticType(DType dtype, const Visitor& visit) {
  return VisitDType(dtype, [&]<typename T>(T zero) {
    if constexpr (kIsHalf<T>) {
      return decltype(visit(0.0F)){};
    } else if constexpr (std::is_integral_v<T>) {
      return visit(std::make_unsigned_t<T>{});
    } else {
      return visit(zero);
    }
  });
}

}  // namespace

ConvertKernel FindConvertKernel(DType from, DType to) {
  return VisitDType(from, [to]<typename From>(From) {
    return VisitDType(to, []<typename To>(To) -> ConvertKernel { return &Convert<From, To>; });
  });
}

ProductKernel FindProductKernel(DType dtype) {
  return VisitArithmeticType(dtype, []<typename T>(T) -> ProductKernel { return &Product<T>; });
}

ScaleKernel FindScaleKernel(DType dtype) {
  return VisitArithmeticType(dtype, []<typename T>(T) -> ScaleKernel { return &Scale<T>; });
}

}  // namespace einloom
