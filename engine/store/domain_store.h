// The store's table of domains. They are users' data, so unlike entries they are never evicted,
// damage is reported, and a write is on the disk when it returns. A row is one version of a domain,
// whose spec and master file are just bytes here. Threads and processes may share the file. For a
// path on a network file system, the table is in SharedDomains, and hosts may share it too. Every
// method throws Error (kUnavailable) if it can't be used.
#ifndef ENGINE_STORE_DOMAIN_STORE_H_
#define ENGINE_STORE_DOMAIN_STORE_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/store/connection.h"

namespace einloom {

class SharedDomains;

// What can be told of a row without reading its contents.
struct DomainKey {
  std::string name;
  int64_t version = 0;  // From 1. A registration never reuses one, even after a removal.
  int64_t id = 0;
  int64_t registered = 0;  // Unix time.
  int64_t checksum = 0;    // Of the spec. It tells rows apart when the file has been replaced.

  bool operator==(const DomainKey&) const = default;
};

struct DomainRow {
  DomainKey key;
  bool removed = false;  // Then its spec is empty, and only its master file is still of use.
  // Each is absent if it fails its checksum.
  std::optional<std::string> master;
  std::optional<std::string> spec;
};

// All that a registration depends on, as it stood at one moment.
struct DomainHistory {
  std::vector<DomainKey> registered;  // As from List.
  int64_t last_version = 0;           // Of the name, with any id, removed or not.
  std::optional<DomainRow> last;      // With both the name and the id.
};

// All that an export or an import depends on, as it stood at one moment.
struct DomainRecords {
  std::vector<DomainKey> registered;  // As from List.
  std::vector<DomainRow> rows;        // Of one name, with any id, removed or not. By version.
};

struct DomainChanges {
  std::vector<int64_t> dropped;  // Versions.
  std::vector<DomainRow> added;  // All with one name and id. Their checksums are ignored.
};

class DomainStore {
 public:
  // An empty `path` keeps domains in memory. `busy_timeout` is how long to wait for another writer.
  explicit DomainStore(std::string path,
                       std::chrono::milliseconds busy_timeout = std::chrono::seconds(10));
  DomainStore(const DomainStore&) = delete;
  DomainStore& operator=(const DomainStore&) = delete;
  ~DomainStore();

  // The latest version of each domain, by name.
  std::vector<DomainKey> List();

  // Version 0 is the latest.
  std::optional<DomainKey> Find(std::string_view name, int64_t version);
  std::optional<DomainRow> Read(std::string_view name, int64_t version);

  DomainHistory History(std::string_view name, int64_t id);

  // Adds the version after `seen.last_version`. Adds and returns nothing if the domains with that
  // name or id have changed since `seen`; the caller then looks again.
  std::optional<DomainKey> Add(std::string_view name, int64_t id, std::string_view master,
                               std::string_view spec, const DomainHistory& seen);

  DomainRecords Records(std::string_view name);

  // Makes all of `changes`, which add at least one row. Makes none, and returns false, if the
  // domains with that name or id have changed since `seen`.
  bool Apply(const DomainChanges& changes, const DomainRecords& seen);

  // The versions that fail a checksum. It reads every row, and checks every page of shared domains.
  std::vector<DomainKey> FindDamaged();

  // Drops every version, but keeps the last master file. One that is damaged becomes empty, even if
  // its domain was removed before. Returns how many versions it dropped or emptied.
  int64_t Remove(std::string_view name);

 private:
  // Each may call its function more than once, and the last call counts.
  void View(const std::function<void(Database&)>& action);
  void Change(StoreConnection::IfMissing if_missing, const std::function<void(Database&)>& change);

  StoreConnection connection_;
  const std::unique_ptr<SharedDomains> shared_;
};

}  // namespace einloom

#endif  // ENGINE_STORE_DOMAIN_STORE_H_
