// Remembers plans: a bounded cache in memory, then the store, and only then a search. Keys don't
// depend on the labels' names. Trouble with the store never fails a contraction. Thread-safe.
#ifndef ENGINE_CONTRACT_PLAN_CACHE_H_
#define ENGINE_CONTRACT_PLAN_CACHE_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/cancellation.h"
#include "base/lru_cache.h"
#include "base/single_flight.h"
#include "engine/contract/requests.h"
#include "engine/einsum/expression.h"
#include "engine/einsum/plan.h"
#include "engine/store/digest.h"
#include "engine/store/store.h"

namespace einloom {

class PlanCache {
 public:
  struct Found {
    Plan plan;
    bool cached = false;  // There was no search.
  };

  static constexpr int64_t kDefaultMemoryBytes = int64_t{32} << 20;

  // An empty `store_path` keeps plans in memory only. `on_warning` may be empty; it is told of the
  // store's failures, at most once an hour. `memory_bytes` roughly bounds the cache in memory.
  // A search runs on `threads`.
  PlanCache(std::string store_path, std::function<void(const std::string&)> on_warning,
            int64_t memory_bytes = kDefaultMemoryBytes, const StoreOptions& store_options = {},
            int threads = 1);

  // As Store::Open, but what that returns becomes a warning. False then, or if there is no store.
  bool OpenStore();

  // From now on, a plan that is found sooner than it could be read is neither looked up nor kept.
  // Call it before any thread shares the cache.
  void SkipQuickPlans() { skips_quick_plans_ = true; }

  // Takes the options, and throws, as PlanContraction does.
  Found Get(const Expression& expr, DType dtype, const PlanOptions& options = {},
            const CallContext& context = {});

  // The store's entries of every kind, and then the plans that only memory holds.
  std::vector<CacheEntry> List();

  // Returns how many entries it removed. Throws Error (kUnavailable) if a store can't be emptied.
  int64_t Clear();

  int64_t searches() const { return searches_; }
  int64_t size();  // Of the cache in memory.

  // Calls `action` unless the store is absent or has just failed, and turns a failure into a
  // warning.
  void TryStore(const std::function<void(Store&)>& action);

 private:
  struct Record {
    Plan plan;
    double peak_bytes = 0;
    float search_seconds = 0;  // The longest search that has been done, or kUnfinished.
  };

  struct Entry {
    Record record;
    std::string description;
  };

  class Lookup;

  void WarnOfStore(const std::string& failure);
  std::optional<Record> Recall(const Digest& key);
  void Remember(const Digest& key, Entry entry);
  std::optional<Record> Load(const Digest& key, const Expression& expr, DType dtype);

  std::optional<Store> store_;
  const std::function<void(const std::string&)> on_warning_;
  const int threads_;
  bool skips_quick_plans_ = false;
  SingleFlight flights_;
  std::atomic<int64_t> searches_ = 0;

  std::mutex mutex_;        // Guards the members below. Never held over a search or the store.
  LruCache<Entry> recent_;  // By the key in hexadecimal, and weighed in bytes.
  std::chrono::steady_clock::time_point next_store_try_;
  std::chrono::steady_clock::time_point next_warning_;
};

}  // namespace einloom

#endif  // ENGINE_CONTRACT_PLAN_CACHE_H_
