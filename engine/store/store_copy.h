// Copies files that lie on a network file system, without a lock and without changing them.
// Failures throw Error, with the codes that Database uses.
#ifndef ENGINE_STORE_STORE_COPY_H_
#define ENGINE_STORE_STORE_COPY_H_

#include <filesystem>

namespace einloom {

// `to` must be new, and is for the owner alone.
void CopyPrivateFile(const std::filesystem::path& from, const std::filesystem::path& to);

// Makes `to`, on a local disk, one file in the present format with all that `store` and its log
// hold. Refuses what a StoreConnection would. This process must have no connection to `store`,
// since closing the file would drop that connection's locks.
void CopyStore(const std::filesystem::path& store, const std::filesystem::path& to);

}  // namespace einloom

#endif  // ENGINE_STORE_STORE_COPY_H_
