// Keeps a database, and the files that SQLite puts beside it, to their owner. What is in the store
// is trusted, so whoever could write it could steer the process. Failures throw Error, with the
// codes that Database uses.
#ifndef ENGINE_STORE_PRIVATE_FILE_H_
#define ENGINE_STORE_PRIVATE_FILE_H_

#include <array>
#include <cstdint>
#include <filesystem>

namespace einloom {

// What SQLite adds to a database's name for each of its files.
inline constexpr std::array kDatabaseSuffixes = {"", "-wal", "-shm", "-journal"};

// Says that `path` can't be `verb`, such as "read", and gives errno's reason.
[[noreturn]] void RefuseByErrno(const std::filesystem::path& path, const char* verb);

// Absolute and free of links. That also keeps SQLite from reading it as ":memory:" or a URI.
std::filesystem::path ResolvePath(const std::filesystem::path& path);

// A new name survives a power cut only once its folder is on the disk.
void SyncFolder(const std::filesystem::path& folder);

// Makes it and its missing parents, for the owner alone.
void CreatePrivateFolders(const std::filesystem::path& path);

// Makes the missing folders and an empty file, for the owner alone. Leaves what exists as it is.
void CreatePrivateFile(const std::filesystem::path& path);

// Refuses an empty file whose log is not empty, since SQLite would delete the log.
void CheckNotCutOff(const std::filesystem::path& path);

// Refuses a database that someone else could have written.
void CheckPrivateDatabase(const std::filesystem::path& path);

// Refuses a folder in which someone else could have put files.
void CheckPrivateFolder(const std::filesystem::path& folder);

// Takes a resolved path. One that doesn't exist yet is where its nearest existing folder is.
bool IsOnLocalDisk(const std::filesystem::path& path);

// Takes the `f_type` that statfs gives.
bool IsLocalFileSystem(uint32_t type);

// Takes away the right of others to read it.
void HideDatabase(const std::filesystem::path& path);

// Deletes a database and the files beside it, as far as it can.
void RemoveDatabase(const std::filesystem::path& path);

}  // namespace einloom

#endif  // ENGINE_STORE_PRIVATE_FILE_H_
