#include "engine/store/private_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <string>
#include <system_error>

#include "engine/core/error.h"

namespace einloom {
namespace {

constexpr std::array kSuffixes = {"", "-wal", "-shm", "-journal"};

// WAL needs memory that all users of a file share, and SQLite can't tell when it has none.
constexpr std::array<uint32_t, 7> kNetworkFileSystems = {
    0x6969,      // NFS
    0xff534d42,  // CIFS
    0xfe534d42,  // SMB2
    0x0bd00bd0,  // Lustre
    0x47504653,  // GPFS
    0x00c36400,  // Ceph
    0x5346414f,  // AFS
};

[[noreturn]] void Refuse(const std::string& path, const std::string& fault) {
  throw Error(ErrorCode::kUnavailable, fmt::format("{} {}", path, fault));
}

[[noreturn]] void RefuseByErrno(const std::filesystem::path& path, const char* verb) {
  const std::error_code reason(errno, std::generic_category());
  const bool is_full = reason.value() == ENOSPC || reason.value() == EDQUOT;
  throw Error(is_full ? ErrorCode::kResourceExhausted : ErrorCode::kUnavailable,
              fmt::format("{} can't be {}: {}", path.string(), verb, reason.message()));
}

// A new name survives a power cut only once its folder is on the disk. Not every file system can
// sync a folder, which is no reason to refuse it.
void SyncFolderOf(const std::filesystem::path& path) {
  const int folder = open(path.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

}  // namespace

void CreatePrivateFile(const std::filesystem::path& path) {
  std::filesystem::path folder;
  for (const std::filesystem::path& part : path.parent_path()) {
    folder /= part;
    if (access(folder.c_str(), F_OK) == 0) continue;
    if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) RefuseByErrno(folder, "created");
    SyncFolderOf(folder);
  }
  // Closing any descriptor of a file drops the whole process's locks on it, so only a new file is
  // ever opened here.
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0 && errno != EEXIST) RefuseByErrno(path, "created");
  if (file < 0) return;
  close(file);
  SyncFolderOf(path);
}

void CheckNotCutOff(const std::filesystem::path& path) {
  // In this order, since a new store gets its first page before it gets a log.
  struct stat log{};
  struct stat file{};
  if (stat((path.string() + "-wal").c_str(), &log) == 0 && log.st_size > 0 &&
      stat(path.c_str(), &file) == 0 && file.st_size == 0) {
    throw Error(ErrorCode::kUnavailable, "it is damaged: it is empty, but its log is not");
  }
}

void CheckPrivateDatabase(const std::filesystem::path& path) {
  struct stat status{};
  const std::filesystem::path folder = path.parent_path();
  if (stat(folder.c_str(), &status) != 0) RefuseByErrno(folder, "read");
  if ((status.st_mode & (S_IWOTH | S_ISVTX)) == S_IWOTH) {
    Refuse(folder, "is a folder in which anyone may replace files");
  }
  for (const char* suffix : kSuffixes) {
    const std::string file = path.string() + suffix;
    if (lstat(file.c_str(), &status) != 0) continue;
    if (!S_ISREG(status.st_mode)) Refuse(file, "is not a regular file");
    if (status.st_uid != geteuid()) Refuse(file, "belongs to another user");
    if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
      Refuse(file, "can be written by other users; delete it, or trust it with chmod 600");
    }
  }
  struct statfs system{};
  if (statfs(folder.c_str(), &system) == 0 &&
      std::ranges::count(kNetworkFileSystems, static_cast<uint32_t>(system.f_type)) > 0) {
    Refuse(folder, "is on a network file system; choose a store on a local disk");
  }
}

void HideDatabase(const std::filesystem::path& path) {
  for (const char* suffix : kSuffixes) {
    const std::string file = path.string() + suffix;
    struct stat status{};
    if (stat(file.c_str(), &status) != 0 || (status.st_mode & (S_IRWXG | S_IRWXO)) == 0) continue;
    if (chmod(file.c_str(), status.st_mode & S_IRWXU) != 0 && errno != ENOENT) {
      RefuseByErrno(file, "made private");
    }
  }
}

}  // namespace einloom
