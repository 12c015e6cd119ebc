#include "engine/core/memory_budget.h"

#include <fmt/format.h>

#include "engine/core/error.h"
#include "engine/core/machine.h"
#include "engine/core/shape.h"

namespace einloom {

MemoryBudget::MemoryBudget(int64_t limit_bytes)
    : limit_(limit_bytes > 0 ? limit_bytes : ThisMachine().memory_bytes / 5 * 4),
      used_(std::make_shared<std::atomic<int64_t>>(0)) {}

Reservation MemoryBudget::Reserve(int64_t bytes, std::string_view what) {
  int64_t before = used();
  do {
    if (bytes > limit_ - before) {
      throw Error(ErrorCode::kResourceExhausted,
                  fmt::format("{} needs {}, but {} of the memory budget of {} is free", what,
                              FormatBytes(static_cast<double>(bytes)),
                              FormatBytes(static_cast<double>(limit_ - before)),
                              FormatBytes(static_cast<double>(limit_))));
    }
  } while (!used_->compare_exchange_weak(before, before + bytes, std::memory_order_relaxed));
  Reservation reservation;
  reservation.used_ = used_;
  reservation.bytes_ = bytes;
  return reservation;
}

}  // namespace einloom
