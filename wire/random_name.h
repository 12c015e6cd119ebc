// Names for handles and leases.
#ifndef WIRE_RANDOM_NAME_H_
#define WIRE_RANDOM_NAME_H_

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <string>

#include "base/error.h"

namespace einloom::wire {

// 128 bits that can't be guessed, in hexadecimal.
inline std::string RandomName() {
  std::array<uint8_t, 16> random{};
  if (getentropy(random.data(), random.size()) != 0) {
    throw Error(ErrorCode::kInternal, "the system gave no random bytes");
  }
  return fmt::format("{:02x}", fmt::join(random, ""));
}

}  // namespace einloom::wire

#endif  // WIRE_RANDOM_NAME_H_
