// Counts the bytes that requests hold against one limit, so that a request that doesn't fit is
// refused before it allocates. Thread-safe.
#ifndef ENGINE_CORE_MEMORY_BUDGET_H_
#define ENGINE_CORE_MEMORY_BUDGET_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "engine/core/export.h"

namespace einloom {

// Bytes taken from a budget, and given back on destruction. It may outlive the budget.
class Reservation {
 public:
  Reservation() = default;
  Reservation(Reservation&& other) noexcept = default;
  Reservation& operator=(Reservation&& other) noexcept {
    std::swap(used_, other.used_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Reservation() {
    if (used_) used_->fetch_sub(bytes_, std::memory_order_relaxed);
  }

 private:
  friend class MemoryBudget;

  std::shared_ptr<std::atomic<int64_t>> used_;
  int64_t bytes_ = 0;
};

class EINLOOM_EXPORT MemoryBudget {
 public:
  // A limit of 0 means four fifths of the machine's memory.
  explicit MemoryBudget(int64_t limit_bytes = 0);

  // Throws Error (kResourceExhausted) if `bytes` don't fit. `what` names them in the message.
  Reservation Reserve(int64_t bytes, std::string_view what);

  int64_t limit() const { return limit_; }
  int64_t used() const { return used_->load(std::memory_order_relaxed); }

 private:
  int64_t limit_;
  std::shared_ptr<std::atomic<int64_t>> used_;
};

}  // namespace einloom

#endif  // ENGINE_CORE_MEMORY_BUDGET_H_
