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

#include "base/error.h"
#include "base/file_descriptor.h"

namespace einloom {
namespace {

// WAL needs memory that all users of a file share, and SQLite can't tell when it has none. There is
// no end to network and cluster file systems, and FUSE may hide any, so these are the local ones.
constexpr auto kLocalFileSystems = std::to_array<uint32_t>({
    0x0000ef53,  // ext2, ext3 and ext4
    0x58465342,  // XFS
    0x9123683e,  // Btrfs
    0x2fc12fc1,  // ZFS
    0xf2f52010,  // F2FS
    0xca451a4e,  // bcachefs
    0x3153464a,  // JFS
    0x52654973,  // ReiserFS
    0x00003434,  // NILFS
    0x24051905,  // UBIFS
    0x01021994,  // tmpfs
    0x858458f6,  // ramfs
    0x794c7630,  // OverlayFS
    0x61756673,  // AUFS
    0x0000f15f,  // eCryptfs
    0x00004d44,  // FAT
    0x2011bab0,  // exFAT
    0x5346544e,  // NTFS
    0x7366746e,  // NTFS3
    0x0000482b,  // HFS+
    0x53464846,  // WSL 1
});

[[noreturn]] void RefuseFile(const std::string& path, const std::string& fault) {
  throw Error(ErrorCode::kUnavailable, fmt::format("{} {}", path, fault));
}

void CheckOnlyWeWrite(const std::string& path, const struct stat& status) {
  if (status.st_uid != geteuid()) RefuseFile(path, "belongs to another user");
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    // A folder may hold the only copy of the domains.
    RefuseFile(path, S_ISDIR(status.st_mode)
                         ? "can be written by other users; check what it holds, then chmod 700 it"
                         : "can be written by other users; delete it, or trust it with chmod 600");
  }
}

}  // namespace

void RefuseByErrno(const std::filesystem::path& path, const char* verb) {
  const std::error_code reason(errno, std::generic_category());
  const bool is_full =
      reason.value() == ENOSPC || reason.value() == EDQUOT || reason.value() == EFBIG;
  throw Error(is_full ? ErrorCode::kResourceExhausted : ErrorCode::kUnavailable,
              fmt::format("{} can't be {}: {}", path.string(), verb, reason.message()));
}

std::filesystem::path ResolvePath(const std::filesystem::path& path) {
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path));
}

// Not every file system can sync a folder, which is no reason to refuse it.
void SyncFolder(const std::filesystem::path& folder) {
  const FileDescriptor file(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (file.is_open()) fsync(file.get());
}

void CreatePrivateFolders(const std::filesystem::path& path) {
  std::filesystem::path folder;
  for (const std::filesystem::path& part : path) {
    folder /= part;
    if (access(folder.c_str(), F_OK) == 0) continue;
    if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) RefuseByErrno(folder, "created");
    SyncFolder(folder.parent_path());
  }
}

void CreatePrivateFile(const std::filesystem::path& path) {
  CreatePrivateFolders(path.parent_path());
  // Closing any descriptor of a file drops the whole process's locks on it, so only a new file is
  // ever opened here.
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0 && errno != EEXIST) RefuseByErrno(path, "created");
  if (file < 0) return;
  close(file);
  SyncFolder(path.parent_path());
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
    RefuseFile(folder, "is a folder in which anyone may replace files");
  }
  for (const char* suffix : kDatabaseSuffixes) {
    const std::string file = path.string() + suffix;
    if (lstat(file.c_str(), &status) != 0) continue;
    if (!S_ISREG(status.st_mode)) RefuseFile(file, "is not a regular file");
    CheckOnlyWeWrite(file, status);
  }
}

void CheckPrivateFolder(const std::filesystem::path& folder) {
  struct stat status{};
  if (lstat(folder.c_str(), &status) != 0) RefuseByErrno(folder, "read");
  if (!S_ISDIR(status.st_mode)) RefuseFile(folder, "is not a folder");
  CheckOnlyWeWrite(folder, status);
}

bool IsOnLocalDisk(const std::filesystem::path& path) {
  struct statfs system{};
  if (statfs(path.c_str(), &system) == 0) {
    return IsLocalFileSystem(static_cast<uint32_t>(system.f_type));
  }
  if ((errno != ENOENT && errno != ENOTDIR) || !path.has_relative_path()) {
    RefuseByErrno(path, "read");
  }
  return IsOnLocalDisk(path.parent_path());
}

bool IsLocalFileSystem(uint32_t type) { return std::ranges::count(kLocalFileSystems, type) > 0; }

void HideDatabase(const std::filesystem::path& path) {
  for (const char* suffix : kDatabaseSuffixes) {
    const std::string file = path.string() + suffix;
    struct stat status{};
    if (stat(file.c_str(), &status) != 0 || (status.st_mode & (S_IRWXG | S_IRWXO)) == 0) continue;
    if (chmod(file.c_str(), status.st_mode & S_IRWXU) != 0 && errno != ENOENT) {
      RefuseByErrno(file, "made private");
    }
  }
}

void RemoveDatabase(const std::filesystem::path& path) {
  for (const char* suffix : kDatabaseSuffixes) unlink((path.string() + suffix).c_str());
}

}  // namespace einloom
