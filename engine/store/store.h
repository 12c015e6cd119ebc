// A SQLite file of entries that can be made again, such as plans. Threads and processes may share
// it. It is opened on first use and created by the first Put. Every method throws Error
// (kUnavailable) if the file can't be used, and a file that is damaged, newer or not ours is left
// as it is.
#ifndef ENGINE_STORE_STORE_H_
#define ENGINE_STORE_STORE_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace einloom {

class Database;

struct StoreOptions {
  std::chrono::milliseconds busy_timeout{2000};  // How long to wait for another writer.
  int64_t most_entries = 100'000;                // Past this, those unused the longest go.
};

struct StoreEntry {
  std::string kind;
  std::string key;
  std::string description;
  int64_t bytes = 0;  // Of the value.
};

class Store {
 public:
  explicit Store(std::string path, const StoreOptions& options = {});
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  // A value that fails its checksum counts as absent.
  std::optional<std::string> Get(std::string_view kind, std::string_view key);

  // Replaces any entry of that kind and key.
  void Put(std::string_view kind, std::string_view key, std::string_view description,
           std::string_view value);

  // The most recently used first.
  std::vector<StoreEntry> List();

  // Returns how many entries it removed.
  int64_t Clear();

 private:
  enum class IfMissing : uint8_t { kSkip, kCreate };

  // Calls `action` with the open database, under the lock.
  template <typename Action>
  void Use(IfMissing if_missing, const Action& action);

  const std::string path_;
  const StoreOptions options_;
  std::mutex mutex_;  // Guards `database_`.
  std::unique_ptr<Database> database_;
};

}  // namespace einloom

#endif  // ENGINE_STORE_STORE_H_
