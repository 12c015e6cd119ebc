// One connection to a store, made on first use, which also migrates an older file. A file that is
// damaged, newer or not ours is left as it is. Thread-safe.
#ifndef ENGINE_STORE_CONNECTION_H_
#define ENGINE_STORE_CONNECTION_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>

namespace einloom {

class Database;

// The size past which the log is copied into the file, and starts over.
inline constexpr int64_t kDefaultLogBytes = int64_t{4} << 20;

class StoreConnection {
 public:
  enum class IfMissing : uint8_t { kSkip, kCreate };

  // An empty `path` means a store in memory that only this connection sees.
  StoreConnection(std::string path, std::chrono::milliseconds busy_timeout,
                  int64_t log_bytes = kDefaultLogBytes);
  StoreConnection(const StoreConnection&) = delete;
  StoreConnection& operator=(const StoreConnection&) = delete;
  ~StoreConnection();

  // Calls `action` with the open database, under the lock. Any failure becomes an Error
  // (kUnavailable) that names the file.
  void Use(IfMissing if_missing, const std::function<void(Database&)>& action);

  // Connects now, after a check of the whole file, and then calls `action`. Returns the message of
  // a failure that may pass by itself, a full disk or a lock, and throws any other as Use does.
  std::optional<std::string> CheckAndUse(const std::function<void(Database&)>& action);

 private:
  enum class Check : uint8_t { kHeader, kWhole };

  std::unique_ptr<Database> Open(IfMissing if_missing, Check check) const;
  // Returns the message for the user.
  std::string NoteFailure(const std::runtime_error& error);

  const std::string path_;
  const std::chrono::milliseconds busy_timeout_;
  const int64_t log_bytes_;
  std::mutex mutex_;  // Guards `database_`.
  std::unique_ptr<Database> database_;
};

// Of the file and its log. 0 if there is none.
int64_t StoreFileBytes(const std::string& path);

}  // namespace einloom

#endif  // ENGINE_STORE_CONNECTION_H_
