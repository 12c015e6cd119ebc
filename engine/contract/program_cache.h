// The programs of recent calls, so that a repeated call is neither parsed nor planned.
// Thread-safe.
#ifndef ENGINE_CONTRACT_PROGRAM_CACHE_H_
#define ENGINE_CONTRACT_PROGRAM_CACHE_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "base/lru_cache.h"
#include "engine/contract/prepared_call.h"

namespace einloom {

class ProgramCache {
 public:
  // Null if there is none.
  std::shared_ptr<const PreparedCall> Find(std::string_view key);

  // Drops the least recently used calls while all of them together have too many steps.
  void Insert(std::string key, std::shared_ptr<const PreparedCall> call);

  void Clear();

 private:
  // In steps, whose tables take from one to some tens of kilobytes each.
  static constexpr int64_t kCapacity = 8192;

  std::mutex mutex_;  // Guards `calls_`.
  LruCache<std::shared_ptr<const PreparedCall>> calls_{kCapacity};
};

}  // namespace einloom

#endif  // ENGINE_CONTRACT_PROGRAM_CACHE_H_
