// The files of SharedDomains. A snapshot's name is its generation, a dash and a random number. It
// is the file NAME.db, and is current while the empty file head/NAME exists. Generation 0 holds
// only what the store's file had. Failures throw std::runtime_error.
#ifndef ENGINE_STORE_SNAPSHOT_FOLDER_H_
#define ENGINE_STORE_SNAPSHOT_FOLDER_H_

#include <filesystem>
#include <optional>
#include <string>

namespace einloom {

// A name for the snapshot that follows `head`, or for the first.
std::string NewSnapshotName(const std::optional<std::string>& head);

std::filesystem::path SnapshotFile(const std::filesystem::path& folder, const std::string& name);

// The current snapshot's name, as the server has it now. Nothing if none was ever made current.
std::optional<std::string> ReadHead(const std::filesystem::path& folder);

// Makes `next`, whose file is synced, the current snapshot. False if `head` no longer is.
bool MoveHead(const std::filesystem::path& folder, const std::optional<std::string>& head,
              const std::string& next);

// Deletes what can never be current again, given that `head` is or once was.
void SweepSnapshots(const std::filesystem::path& folder, const std::string& head);

// Whether `path` exists on the server, even if this host has just seen it missing.
bool ExistsNow(const std::filesystem::path& path);

}  // namespace einloom

#endif  // ENGINE_STORE_SNAPSHOT_FOLDER_H_
