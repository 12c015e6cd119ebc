// One connection to a store, made on first use, which also migrates an older file. A file that is
// damaged, newer or not ours is left as it is, unless it is only a local cache. Thread-safe.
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
  // For a path on a network file system. See local_cache.h.
  enum class IfRemote : uint8_t { kRefuse, kUseLocalCache };

  // An empty `path` means a store in memory that only this connection sees.
  StoreConnection(std::string path, std::chrono::milliseconds busy_timeout, IfRemote if_remote,
                  int64_t log_bytes = kDefaultLogBytes);
  StoreConnection(const StoreConnection&) = delete;
  StoreConnection& operator=(const StoreConnection&) = delete;
  ~StoreConnection();

  // Calls `action` with the open database, under the lock. Any failure becomes an Error
  // (kUnavailable) that names the file. A local cache that fails is replaced, and `action` is
  // then called a second time.
  void Use(IfMissing if_missing, const std::function<void(Database&)>& action);

  // Connects now, after a check of the whole file, and then calls `action`. Returns the message of
  // a failure that may pass by itself, a full disk or a lock, and throws any other as Use does.
  std::optional<std::string> CheckAndUse(const std::function<void(Database&)>& action);

 private:
  enum class Check : uint8_t { kHeader, kWhole };

  void Run(IfMissing if_missing, Check check, const std::function<void(Database&)>& action);
  std::unique_ptr<Database> Open(IfMissing if_missing, Check check);
  void Abandon();
  // Returns the message for the user.
  std::string NoteFailure(const std::runtime_error& error);

  const std::string path_;
  const std::chrono::milliseconds busy_timeout_;
  const IfRemote if_remote_;
  const int64_t log_bytes_;
  std::mutex mutex_;  // Guards all below.
  std::unique_ptr<Database> database_;
  std::string cache_;           // The local cache that stands in for `path_`, if one does.
  std::string cache_identity_;  // Its IdentityOfCache when it was opened.
};

// Of the file and its log, or of the local cache in their place, and of the shared domains.
int64_t StoreFileBytes(const std::string& path);

}  // namespace einloom

#endif  // ENGINE_STORE_CONNECTION_H_
