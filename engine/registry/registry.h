// The domains that users have registered, with all their versions. The store is the only truth, so
// processes that share one see each other's changes at once; memory holds just the parsed forms.
// Thread-safe. Any method throws Error (kUnavailable) if the store can't be used.
#ifndef ENGINE_REGISTRY_REGISTRY_H_
#define ENGINE_REGISTRY_REGISTRY_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/lru_cache.h"
#include "engine/registry/domain.h"
#include "engine/registry/domain_info.h"
#include "engine/store/domain_store.h"

namespace einloom::registry {

class Registry {
 public:
  // An empty path keeps domains in memory. `cache_bytes` roughly bounds the parsed forms.
  explicit Registry(std::string store_path, int64_t cache_bytes = int64_t{128} << 20)
      : store_(std::move(store_path)), cache_bytes_(cache_bytes), recent_(cache_bytes) {}

  // Makes `spec` the next version of its domain, unless it has faults or is the latest already.
  // With `check_only` it tells what would happen, and writes nothing.
  Registration Register(const v1::DomainSpec& spec, bool check_only = false);

  // The latest version of each domain, by name, damaged ones included.
  std::vector<DomainInfo> List();

  // Version 0 is the latest. It knows the built-in domains, which List leaves out. Throws Error:
  // kNotFound, or kUnavailable if it is damaged.
  std::shared_ptr<const Domain> Get(std::string_view name, int64_t version = 0);

  // Deletes all versions, and returns their number. Calls that hold one finish unharmed. Throws
  // Error (kNotFound).
  int64_t Remove(std::string_view name);

  // Every version. Throws as Get does, so an export is never incomplete.
  DomainExport Export(std::string_view name);

  // As Engine::ImportDomain.
  DomainImport Import(const DomainExport& domain);

  std::vector<DomainKey> FindDamaged() { return store_.FindDamaged(); }

 private:
  // Nothing if it has been removed.
  std::optional<DomainInfo> InfoOf(const DomainKey& key);
  std::shared_ptr<const Domain> Recall(const DomainKey& key);
  // Null if the row is damaged.
  std::shared_ptr<const Domain> Load(const DomainRow& row);
  [[noreturn]] void ThrowNotFound(std::string_view name, int64_t version);

  DomainStore store_;
  const int64_t cache_bytes_;
  std::mutex mutex_;  // Guards `recent_`.
  LruCache<std::shared_ptr<const Domain>> recent_;
};

}  // namespace einloom::registry

#endif  // ENGINE_REGISTRY_REGISTRY_H_
