// Joins each DType to the C++ type of its elements, for code that is a template over them.
#ifndef ENGINE_CORE_ELEMENT_H_
#define ENGINE_CORE_ELEMENT_H_

#include <complex>
#include <cstdint>
#include <type_traits>

#include "engine/core/dtype.h"
#include "engine/core/half.h"

namespace einloom {

// A bool as it is stored. Files may hold any byte, and all but 0 are true.
struct BoolByte {
  uint8_t byte;
};

template <typename T>
inline constexpr bool kIsComplex =
    std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;

template <typename T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// Calls `visit` with a zero of the element type of `dtype`.
template <typename Visitor>
decltype(auto) VisitDType(DType dtype, const Visitor& visit) {
  // clang-format off
  switch (dtype) {
    case DType::kBool: return visit(BoolByte{});
    case DType::kInt8: return visit(int8_t{});
    case DType::kUint8: return visit(uint8_t{});
    case DType::kInt16: return visit(int16_t{});
    case DType::kUint16: return visit(uint16_t{});
    case DType::kInt32: return visit(int32_t{});
    case DType::kUint32: return visit(uint32_t{});
    case DType::kInt64: return visit(int64_t{});
    case DType::kUint64: return visit(uint64_t{});
    case DType::kFloat16: return visit(Float16{});
    case DType::kBFloat16: return visit(BFloat16{});
    case DType::kFloat32: return visit(float{});
    case DType::kFloat64: return visit(double{});
    case DType::kComplex64: return visit(std::complex<float>{});
    case DType::kComplex128: break;
  }
  // clang-format on
  return visit(std::complex<double>{});
}

// Converts as NumPy's astype does: integers wrap, and a complex number loses its imaginary part.
// A float must be within the range of an integer type that it is converted to.
template <typename To, typename From>
To ConvertElement(From value) {
  if constexpr (std::is_same_v<From, BoolByte>) {
    return ConvertElement<To>(static_cast<uint8_t>(value.byte != 0));
  } else if constexpr (std::is_same_v<From, To>) {
    return value;
  } else if constexpr (kIsHalf<From>) {
    return ConvertElement<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, BoolByte>) {
    return BoolByte{value != From{}};
  } else if constexpr (kIsComplex<From> && !kIsComplex<To>) {
    return ConvertElement<To>(value.real());
  } else if constexpr (kIsComplex<To> && !kIsComplex<From>) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (kIsHalf<To>) {
    return To(static_cast<double>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace einloom

#endif  // ENGINE_CORE_ELEMENT_H_
