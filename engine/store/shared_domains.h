// The table of domains for a store on a network file system, where neither locks nor SQLite's log
// can be trusted. It is kept in the folder STORE.domains, as snapshots: whole databases that never
// change. The one name in the subfolder `head` says which snapshot is current.
//
// A writer copies the current snapshot, changes the copy, syncs it, and renames the name in `head`
// to that of its copy. No name is ever used twice, so of all writers that start from one snapshot,
// only one can rename it; the others start again. Safety thus rests on the server's atomic rename
// alone, and not on clocks, caches, or a writer's living on. Thread-safe.
#ifndef ENGINE_STORE_SHARED_DOMAINS_H_
#define ENGINE_STORE_SHARED_DOMAINS_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

namespace einloom {

class Database;

class SharedDomains {
 public:
  using Action = std::function<void(Database&)>;

  // `patience` is how long to go on trying while other writers get in first.
  SharedDomains(std::string store_path, std::chrono::milliseconds patience);
  SharedDomains(const SharedDomains&) = delete;
  SharedDomains& operator=(const SharedDomains&) = delete;
  ~SharedDomains();

  // Whether the domains are here, and not in the store's file. They are if the store is on a
  // network file system, and also wherever the folder exists, so that a file server agrees with its
  // clients. The other methods are for when this is true.
  bool InUse();

  // Both may call their action several times, or not at all if there is no store yet. The first use
  // takes over the domains of the store's file. Failures throw Error (kUnavailable).
  void Read(const Action& action);
  // What `change` did is on the server's disk when this returns.
  void Write(bool creates, const Action& change);

 private:
  // Calls `attempt` with the current snapshot's name until it returns true.
  void Retry(const std::function<bool(const std::optional<std::string>&)>& attempt);
  Database& Snapshot(const std::string& name);
  bool Commit(const std::string& head, const Action& change);
  void Begin();
  void ReadStoreFile(const Action& action) const;

  const std::string store_path_;
  const std::chrono::milliseconds patience_;
  std::mutex mutex_;             // Guards all below.
  std::filesystem::path store_;  // Resolved by the first InUse that can.
  std::filesystem::path folder_;
  bool is_remote_ = false;
  std::string snapshot_name_;
  std::unique_ptr<Database> snapshot_;
};

// Of the snapshots beside the resolved path `store`.
int64_t SharedDomainBytes(const std::filesystem::path& store);

}  // namespace einloom

#endif  // ENGINE_STORE_SHARED_DOMAINS_H_
