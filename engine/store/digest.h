// The 128-bit xxHash that names the store's entries and checks their values. It guards against
// accidents, not against forgery.
#ifndef ENGINE_STORE_DIGEST_H_
#define ENGINE_STORE_DIGEST_H_

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace einloom {

struct Digest {
  uint64_t high = 0;
  uint64_t low = 0;

  auto operator<=>(const Digest&) const = default;
};

Digest DigestOf(std::span<const std::byte> bytes);

// 32 hexadecimal digits.
std::string ToHex(const Digest& digest);

}  // namespace einloom

#endif  // ENGINE_STORE_DIGEST_H_
