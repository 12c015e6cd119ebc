// One connection to a store, made on first use, which also migrates an older file. A file that is
// damaged, newer or not ours is left as it is. Thread-safe.
#ifndef ENGINE_STORE_CONNECTION_H_
#define ENGINE_STORE_CONNECTION_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

namespace einloom {

class Database;

class StoreConnection {
 public:
  enum class IfMissing : uint8_t { kSkip, kCreate };

  // An empty `path` means a store in memory that only this connection sees.
  StoreConnection(std::string path, std::chrono::milliseconds busy_timeout);
  StoreConnection(const StoreConnection&) = delete;
  StoreConnection& operator=(const StoreConnection&) = delete;
  ~StoreConnection();

  // Calls `action` with the open database, under the lock. Any failure becomes an Error
  // (kUnavailable) that names the file.
  void Use(IfMissing if_missing, const std::function<void(Database&)>& action);

 private:
  const std::string path_;
  const std::chrono::milliseconds busy_timeout_;
  std::mutex mutex_;  // Guards `database_`.
  std::unique_ptr<Database> database_;
};

}  // namespace einloom

#endif  // ENGINE_STORE_CONNECTION_H_
