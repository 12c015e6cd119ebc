// The currency of both contexts: a real number or a SIMD vector of them, which is either known now
// or held in a register of the kernel that is being recorded. It never changes once made.
#ifndef ENGINE_VALUE_DATUM_H_
#define ENGINE_VALUE_DATUM_H_

#include <complex>
#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>
#include <vector>

#include "engine/core/dtype.h"
#include "engine/core/element.h"

namespace einloom::value {

using einloom::DType;

// A C++ type that elements may have.
template <typename T>
concept Numeric = (std::is_arithmetic_v<T> && sizeof(T) <= 8) || kIsHalf<T> || kIsComplex<T>;

template <Numeric T>
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::kBool;
  } else if constexpr (std::is_integral_v<T>) {
    constexpr int kWidth = std::bit_width(sizeof(T)) - 1;
    return static_cast<DType>(1 + 2 * kWidth + (std::is_signed_v<T> ? 0 : 1));
  } else if constexpr (kIsHalf<T>) {
    return std::is_same_v<T, Float16> ? DType::kFloat16 : DType::kBFloat16;
  } else if constexpr (kIsComplex<T>) {
    return sizeof(T) == 8 ? DType::kComplex64 : DType::kComplex128;
  } else {
    return sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
  }
}

namespace internal {

// What the library does lane by lane. Operands have one type, but for the condition of kSelect.
// The 16-bit floats take part only in the last three.
// clang-format off
enum class Op : uint8_t {
  kAdd, kSub, kMul, kDiv, kRem, kMin, kMax, kAnd, kOr, kXor, kShiftLeft, kShiftRight, kPow, kAtan2,
  kEqual, kNotEqual, kLess, kLessEqual,
  kNeg, kNot, kAbs, kSqrt, kExp, kLog, kTanh, kErf, kSin, kCos, kFloor, kCeil, kRound,
  // Of int32s: the third, plus the products of the parts of the other two. Those are two int16s, or
  // four bytes of which the first operand's have no sign. kDotBytes is fast only with VNNI or sdot.
  // kDotSmallBytes needs neither, but the second operand's bytes must lie within 64 of 0.
  kDotShorts, kDotBytes, kDotSmallBytes,
  kFma, kSelect, kCast, kBitCast,
};
// clang-format on

struct Type {
  DType dtype = DType::kInt64;
  int lanes = 1;

  auto operator<=>(const Type&) const = default;
};

// Numbers the blocks of all kernels, and the parallel loops that are computed, in order of opening.
using ScopeId = uint64_t;

struct Datum {
  Type type;        // Never complex.
  int32_t id = -1;  // The register, or -1 if known.
  // If known: an integer, extended to 64 bits, or a float's bits. Otherwise the register's ScopeId.
  uint64_t bits = 0;
  // If known and wider than one lane. Null if every lane is `bits`.
  std::shared_ptr<const std::vector<uint64_t>> lane_bits;

  bool known() const { return id < 0; }
  uint64_t Lane(int lane) const { return lane_bits ? (*lane_bits)[lane] : bits; }
  int64_t integer() const { return static_cast<int64_t>(bits); }
};

template <typename T>
uint64_t ToBits(T number) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(number);
  } else {
    uint64_t bits = 0;
    std::memcpy(&bits, &number, sizeof number);
    return bits;
  }
}

template <typename T>
T FromBits(uint64_t bits) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(bits);
  } else {
    T number;
    std::memcpy(static_cast<void*>(&number), &bits, sizeof number);
    return number;
  }
}

template <Numeric T>
Datum Known(T number) {
  return {.type = {DTypeOf<T>()}, .bits = ToBits(number)};
}

// A number of any element type. `imag` counts only if that is complex.
struct Number {
  DType dtype = DType::kInt64;
  Datum real;
  Datum imag;

  Type type() const { return {dtype, real.type.lanes}; }
};

inline Number NumberOf(const Datum& real) { return {real.type.dtype, real}; }

template <Numeric T>
Number NumberOf(T number) {
  if constexpr (kIsComplex<T>) {
    return {DTypeOf<T>(), Known(number.real()), Known(number.imag())};
  } else {
    return NumberOf(Known(number));
  }
}

}  // namespace internal
}  // namespace einloom::value

#endif  // ENGINE_VALUE_DATUM_H_
