// The two 16-bit floating-point types, as storage only: arithmetic happens in float. Narrowing
// rounds once, to nearest with ties to even, and keeps NaN, infinities and subnormals.
#ifndef ENGINE_CORE_HALF_H_
#define ENGINE_CORE_HALF_H_

#include <algorithm>
#include <bit>
#include <cstdint>

namespace einloom {

template <int kFractionBits>
class HalfFloat {
 public:
  HalfFloat() = default;
  explicit constexpr HalfFloat(double value) : bits_(Narrow(std::bit_cast<uint64_t>(value))) {}

  static constexpr HalfFloat FromBits(uint16_t bits) { return std::bit_cast<HalfFloat>(bits); }
  constexpr uint16_t bits() const { return bits_; }

  explicit constexpr operator float() const {
    const uint32_t sign = static_cast<uint32_t>(bits_ & 0x8000U) << 16;
    const uint32_t magnitude = bits_ & 0x7fffU;
    const uint32_t shifted = magnitude << (23 - kFractionBits);
    if constexpr (kBias == 127) {
      return std::bit_cast<float>(sign | shifted);
    } else {
      if (magnitude >= kInfinity) return std::bit_cast<float>(sign | shifted | 0x7f800000U);
      // Multiplying by a power of two corrects the bias and normalises subnormals at once.
      constexpr auto kRebias = std::bit_cast<float>(static_cast<uint32_t>(254 - kBias) << 23);
      const float scaled = std::bit_cast<float>(shifted) * kRebias;
      return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(scaled));
    }
  }

 private:
  static constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  static constexpr uint32_t kInfinity = 0x7fffU >> kFractionBits << kFractionBits;

  static constexpr uint16_t Narrow(uint64_t wide) {
    constexpr uint64_t kHidden = uint64_t{1} << 52;
    const uint64_t sign = (wide >> 48) & 0x8000U;
    const uint64_t magnitude = wide << 1 >> 1;
    if (magnitude > 0x7ff * kHidden) {
      return static_cast<uint16_t>(sign | kInfinity | (1U << (kFractionBits - 1)));
    }
    const int exponent = static_cast<int>(magnitude >> 52) - 1023 + kBias;
    const int dropped = 52 - kFractionBits + std::max(0, 1 - exponent);
    if (dropped > 53) return static_cast<uint16_t>(sign);
    const uint64_t significand = (magnitude & (kHidden - 1)) | kHidden;
    const uint64_t tie_up = (significand >> dropped) & 1;
    const uint64_t rounded = (significand + (uint64_t{1} << (dropped - 1)) - 1 + tie_up) >> dropped;
    // The hidden bit, and a carry out of the fraction, add to the exponent field.
    const uint64_t field = static_cast<uint64_t>(std::max(0, exponent - 1)) << kFractionBits;
    return static_cast<uint16_t>(sign | std::min<uint64_t>(field + rounded, kInfinity));
  }

  uint16_t bits_;
};

using Float16 = HalfFloat<10>;
using BFloat16 = HalfFloat<7>;

}  // namespace einloom

#endif  // ENGINE_CORE_HALF_H_
