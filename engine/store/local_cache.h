// The database in LocalFolder that holds the entries of a store on a network file system. All in it
// can be made again, so it may be deleted at any time. `store` is a resolved path. Failures throw
// std::runtime_error.
#ifndef ENGINE_STORE_LOCAL_CACHE_H_
#define ENGINE_STORE_LOCAL_CACHE_H_

#include <filesystem>
#include <string>

namespace einloom {

std::filesystem::path LocalCacheOf(const std::filesystem::path& store);

// As LocalCacheOf, but makes the file if it is missing, with any entries that `store` itself has.
std::filesystem::path PrepareLocalCache(const std::filesystem::path& store);

// Changes when one of the cache's files is deleted or replaced.
std::string IdentityOfCache(const std::string& cache);

void DiscardLocalCache(const std::filesystem::path& cache);

}  // namespace einloom

#endif  // ENGINE_STORE_LOCAL_CACHE_H_
