// The store's table of entries that can be made again, such as plans. Threads and processes may
// share the file. It is opened on first use and created by the first Put. Every method throws Error
// (kUnavailable) if the file can't be used, and a file that is damaged, newer or not ours is left
// as it is. For a path on a network file system, the entries are in a local cache instead.
#ifndef ENGINE_STORE_STORE_H_
#define ENGINE_STORE_STORE_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/store/connection.h"

namespace einloom {

struct StoreOptions {
  std::chrono::milliseconds busy_timeout{2000};  // How long to wait for another writer.
  // Past either of these, the entries unused the longest go. The bytes are those of the file's
  // pages, less an allowance for domains. 0 bytes means no limit.
  int64_t most_entries = 100'000;
  int64_t most_bytes = 0;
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

  // Checks the whole file, creates or migrates it, and brings it within the limits. If the disk is
  // full or the file locked, it returns the message and doesn't throw.
  std::optional<std::string> Open();

  // A value that fails its checksum counts as absent.
  std::optional<std::string> Get(std::string_view kind, std::string_view key);

  // Replaces any entry of that kind and key. A value that is past the limit by itself is dropped.
  void Put(std::string_view kind, std::string_view key, std::string_view description,
           std::string_view value);

  // The most recently used first.
  std::vector<StoreEntry> List();

  // Returns how many entries it removed.
  int64_t Clear();

 private:
  const StoreOptions options_;
  StoreConnection connection_;
};

}  // namespace einloom

#endif  // ENGINE_STORE_STORE_H_
