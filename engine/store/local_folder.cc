#include "engine/store/local_folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <optional>
#include <string>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "engine/store/private_file.h"

namespace einloom {
namespace {

namespace fs = std::filesystem;

// In a container without privileges, root's folders seem to belong to this user.
constexpr uid_t kUnmappedUser = 65534;
// A holder may be copying a gigabyte over the network.
constexpr std::chrono::seconds kLockPatience{60};
constexpr std::chrono::milliseconds kLockPause{5};

// Whether no other user can move `base`, a folder above it, or what we put in it.
bool IsSafeBase(const fs::path& base) {
  struct stat status{};
  return lstat(base.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         (status.st_uid == 0 || status.st_uid == geteuid() || status.st_uid == kUnmappedUser) &&
         ((status.st_mode & (S_IWGRP | S_IWOTH)) == 0 || (status.st_mode & S_ISVTX) != 0) &&
         (!base.has_relative_path() || IsSafeBase(base.parent_path()));
}

bool IsOurs(const fs::path& folder) {
  struct stat status{};
  return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & ACCESSPERMS) == S_IRWXU;
}

// The first by name, so that processes that each made one end up in the same.
std::optional<fs::path> FindOurs(const fs::path& base, const std::string& prefix) {
  std::optional<fs::path> first;
  for (const fs::path& path : fs::directory_iterator(base)) {
    if (path.filename().string().starts_with(prefix) && IsOurs(path) && (!first || path < *first)) {
      first = path;
    }
  }
  return first;
}

std::optional<fs::path> FolderIn(const fs::path& base) {
  if (!IsOnLocalDisk(base) || !IsSafeBase(base) || access(base.c_str(), W_OK) != 0) {
    return std::nullopt;
  }
  const std::string name = fmt::format("einloom-{}", geteuid());
  if (mkdir((base / name).c_str(), S_IRWXU) != 0 && errno != EEXIST) return std::nullopt;
  if (IsOurs(base / name)) return base / name;
  // Someone else has taken the name. They can't take one that they can't foresee.
  if (std::optional<fs::path> earlier = FindOurs(base, name + "-")) return earlier;
  std::string pattern = base / (name + "-XXXXXX");
  if (mkdtemp(pattern.data()) == nullptr) return std::nullopt;
  if (!IsOurs(pattern)) rmdir(pattern.c_str());  // Some file systems keep no owners or modes.
  return FindOurs(base, name + "-");
}

}  // namespace

fs::path LocalFolder() {
  // /var/tmp outlasts a reboot, and /dev/shm is all that a node without a disk may have.
  for (const std::string& base :
       {Environment("XDG_CACHE_HOME"), Environment("TMPDIR"), std::string("/var/tmp"),
        std::string("/tmp"), std::string("/dev/shm")}) {
    if (!base.starts_with('/')) continue;
    try {
      if (const std::optional<fs::path> folder = FolderIn(fs::canonical(base))) return *folder;
    } catch (const std::runtime_error&) {  // It is missing or can't be read, so try the next.
    }
  }
  throw Error(ErrorCode::kUnavailable,
              "it is on a network file system, and no local folder is fit for its cache; set "
              "XDG_CACHE_HOME to a folder of your own on a local disk");
}

LocalFolderLock::LocalFolderLock(const fs::path& folder)
    : folder_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)),
      scratch_(folder / "scratch.db") {
  if (!folder_.is_open()) RefuseByErrno(folder, "read");
  const auto give_up = std::chrono::steady_clock::now() + kLockPatience;
  while (flock(folder_.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) RefuseByErrno(folder, "locked");
    if (std::chrono::steady_clock::now() >= give_up) {
      throw Error(ErrorCode::kResourceExhausted, folder.string() + " is locked");
    }
    std::this_thread::sleep_for(kLockPause);
  }
  CheckPrivateFolder(folder);  // It may have been wiped while we waited.
  RemoveDatabase(scratch_);
}

LocalFolderLock::~LocalFolderLock() { RemoveDatabase(scratch_); }

}  // namespace einloom
