// The schedules of recent calls, so that a repeated call is neither parsed nor planned.
// Thread-safe.
#ifndef ENGINE_SCHEDULE_CACHE_H_
#define ENGINE_SCHEDULE_CACHE_H_

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "engine/prepared_call.h"

namespace einloom {

class ScheduleCache {
 public:
  // Null if there is none.
  std::shared_ptr<const PreparedCall> Find(std::string_view key);

  // Drops the least recently used calls while all of them together have too many steps.
  void Insert(std::string key, std::shared_ptr<const PreparedCall> call);

  void Clear();

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<const PreparedCall> call;
  };

  std::mutex mutex_;         // Guards the members below.
  std::list<Entry> recent_;  // The newest first.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
  int64_t weight_ = 0;
};

}  // namespace einloom

#endif  // ENGINE_SCHEDULE_CACHE_H_
