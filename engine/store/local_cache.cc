#include "engine/store/local_cache.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <span>

#include "engine/store/database.h"
#include "engine/store/digest.h"
#include "engine/store/format.h"
#include "engine/store/local_folder.h"
#include "engine/store/private_file.h"
#include "engine/store/store_copy.h"

namespace einloom {

namespace fs = std::filesystem;

// With the format in the name, two releases on one host don't discard each other's cache.
fs::path LocalCacheOf(const fs::path& store) {
  const Digest digest = DigestOf(std::as_bytes(std::span(store.native())));
  return LocalFolder() / fmt::format("{}-{}.db", ToHex(digest), kStoreFormat);
}

fs::path PrepareLocalCache(const fs::path& store) {
  fs::path cache = LocalCacheOf(store);
  if (fs::exists(cache)) return cache;
  const LocalFolderLock lock(cache.parent_path());
  if (fs::exists(cache)) return cache;
  RemoveDatabase(cache);  // A wipe may have left the log of an earlier file.
  try {
    CopyStore(store, lock.scratch());
    Database(lock.scratch(), {}).Execute("DELETE FROM domains");
  } catch (const std::runtime_error&) {
    // Mostly there is no such file. If it is bad, the first use of a domain says so.
    RemoveDatabase(lock.scratch());
    CreatePrivateFile(lock.scratch());
  }
  fs::rename(lock.scratch(), cache);
  return cache;
}

std::string IdentityOfCache(const std::string& cache) {
  std::string identity;
  for (const char* suffix : kDatabaseSuffixes) {
    struct stat status{};
    if (lstat((cache + suffix).c_str(), &status) == 0) {
      identity += fmt::format("{}:{} ", suffix, status.st_ino);
    }
  }
  return identity;
}

void DiscardLocalCache(const fs::path& cache) {
  // The folder that `cache` was in may have been wiped, and be someone else's by now.
  const fs::path folder = LocalFolder();
  const LocalFolderLock lock(folder);
  RemoveDatabase(folder / cache.filename());
}

}  // namespace einloom
