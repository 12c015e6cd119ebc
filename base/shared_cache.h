// Things that are slow to make and never change, by key, within a total weight. Of the threads that
// want the same one at once, one makes it. Thread-safe.
#ifndef BASE_SHARED_CACHE_H_
#define BASE_SHARED_CACHE_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "base/call_scope.h"
#include "base/lru_cache.h"
#include "base/single_flight.h"

namespace einloom {

template <typename Value>
class SharedCache {
 public:
  using Pointer = std::shared_ptr<const Value>;

  explicit SharedCache(int64_t capacity) : values_(capacity) {}

  // `make` returns the value and its weight.
  template <typename Make>
  Pointer Get(std::string_view key, const Make& make) {
    if (Pointer found = Find(key)) return found;
    std::string own_key(key);
    const Flight flight(flights_, own_key, CurrentContext());
    if (Pointer found = Find(own_key)) return found;
    const auto [value, weight] = make();
    Put(std::move(own_key), value, weight);
    return value;
  }

  void Put(std::string key, Pointer value, int64_t weight) {
    const std::lock_guard lock(mutex_);
    values_.Put(std::move(key), std::move(value), weight);
  }

  // Returns whether it had any.
  bool Clear() {
    const std::lock_guard lock(mutex_);
    const bool had_any = !values_.entries().empty();
    values_.Clear();
    return had_any;
  }

 private:
  Pointer Find(std::string_view key) {
    const std::lock_guard lock(mutex_);
    const Pointer* found = values_.Find(key);
    return found != nullptr ? *found : nullptr;
  }

  SingleFlight flights_;
  std::mutex mutex_;  // Guards `values_`.
  LruCache<Pointer> values_;
};

}  // namespace einloom

#endif  // BASE_SHARED_CACHE_H_
