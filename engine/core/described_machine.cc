#include "engine/core/described_machine.h"

#include <cstdlib>
#include <sstream>

#include "base/refuse.h"

namespace einloom {
namespace {

std::optional<Machine> Read() {
  const char* text = std::getenv("EINLOOM_TEST_MACHINE");  // NOLINT(concurrency-mt-unsafe)
  if (text == nullptr) return std::nullopt;
  std::istringstream numbers(text);
  const auto next = [&] {
    int number = 0;
    if (numbers >> number && number > 0) return number;
    Refuse(
        "EINLOOM_TEST_MACHINE must be the cores and the KiB of three caches, such as "
        "'8 32 512 16384'");
  };
  constexpr int64_t kKiB = 1024;
  return Machine{next(), next() * kKiB, next() * kKiB, next() * kKiB};
}

}  // namespace

const std::optional<Machine>& DescribedMachine() {
  static const std::optional<Machine> machine = Read();
  return machine;
}

}  // namespace einloom
