#include "base/byte_size.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <string>

#include "base/refuse.h"

namespace einloom {
namespace {

struct Unit {
  std::string_view name;
  int64_t bytes;
};

constexpr std::array<Unit, 10> kUnits = {{{"", 1},
                                          {"b", 1},
                                          {"kb", 1'000},
                                          {"mb", 1'000'000},
                                          {"gb", 1'000'000'000},
                                          {"tb", 1'000'000'000'000},
                                          {"kib", int64_t{1} << 10},
                                          {"mib", int64_t{1} << 20},
                                          {"gib", int64_t{1} << 30},
                                          {"tib", int64_t{1} << 40}}};

[[noreturn]] void RefuseSize(std::string_view text, std::string_view reason) {
  Refuse("the size {:?} {}; write it as 4096, 512MiB, 1.5GiB, 2GB or none", text, reason);
}

}  // namespace

int64_t ParseByteSize(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  lower.erase(0, lower.find_first_not_of(' '));
  lower.erase(lower.find_last_not_of(' ') + 1);
  if (lower == "none") return INT64_MAX;

  double number = 0;
  const char* const end = lower.data() + lower.size();
  const auto [rest, error] = std::from_chars(lower.data(), end, number, std::chars_format::fixed);
  if (error != std::errc()) RefuseSize(text, "doesn't start with a number");

  std::string_view name(rest, end);
  if (name.starts_with(' ')) name.remove_prefix(1);
  const auto* const unit = std::ranges::find(kUnits, name, &Unit::name);
  if (unit == kUnits.end()) RefuseSize(text, "has an unknown unit");

  // Rounded, since 4.35 * 1000 is just under 4350 in binary.
  const double bytes = number * static_cast<double>(unit->bytes);
  if (!(bytes >= 1)) RefuseSize(text, "is less than one byte");
  if (bytes >= 0x1p63) RefuseSize(text, "is too large");
  return std::llround(bytes);
}

}  // namespace einloom
