// For LD_PRELOAD: makes the folder $SHIM_FOLDER act as a network file system at its worst. It has
// the type $SHIM_TYPE, refuses locks and shared mappings, and fails reads of a deleted file, as NFS
// does when another host has deleted it. $SHIM_FAULT adds one of these:
//
//   kill=N      SIGKILL just before the process's Nth change to the folder
//   lost-reply  each rename takes effect, but reports ENOENT
//   quota       no file or folder can be made
//
// tests/integration/test_network_home.py uses it.
#undef _FORTIFY_SOURCE  // Its inline wrappers would clash with these definitions.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

namespace {

std::string_view Setting(const char* name) {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): none is set.
  return value == nullptr ? "" : value;
}

bool IsRemote(std::string_view path) { return path.starts_with(Setting("SHIM_FOLDER")); }

bool IsRemote(int file) {
  std::array<char, PATH_MAX> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(file);
  return file >= 0 && readlink(link.c_str(), path.data(), path.size() - 1) > 0 &&
         IsRemote(path.data());
}

int Fail(int reason) {
  errno = reason;
  return -1;
}

template <typename Place>
void BeforeChange(Place place) {
  static std::atomic<int> changes;
  if (IsRemote(place) && Setting("SHIM_FAULT") == "kill=" + std::to_string(++changes)) {
    raise(SIGKILL);
  }
}

bool MayCreate(const char* path) {
  BeforeChange(path);
  return !IsRemote(path) || Setting("SHIM_FAULT") != "quota";
}

bool IsStale(int file) {
  struct stat status{};
  return fstat(file, &status) == 0 && status.st_nlink == 0 && IsRemote(file);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

int statfs(const char* path, struct statfs* system) noexcept {
  const int result = REAL(statfs)(path, system);
  if (result == 0 && IsRemote(path)) system->f_type = std::stol(std::string(Setting("SHIM_TYPE")));
  return result;
}

int flock(int file, int operation) noexcept {
  return IsRemote(file) ? Fail(ENOSYS) : REAL(flock)(file, operation);
}

int fcntl64(int file, int command, ...) {
  va_list rest;
  va_start(rest, command);
  void* const argument = va_arg(rest, void*);
  va_end(rest);
  const bool locks = command == F_GETLK || command == F_SETLK || command == F_SETLKW;
  return locks && IsRemote(file) ? Fail(ENOSYS) : REAL(fcntl64)(file, command, argument);
}

void* mmap64(void* at, size_t size, int access, int flags, int file, off64_t offset) noexcept {
  if ((flags & MAP_SHARED) == 0 || !IsRemote(file)) {
    return REAL(mmap64)(at, size, access, flags, file, offset);
  }
  errno = ENODEV;
  return MAP_FAILED;
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  return (flags & O_CREAT) == 0 || MayCreate(path) ? REAL(open)(path, flags, mode) : Fail(EDQUOT);
}

int mkdir(const char* path, mode_t mode) noexcept {
  return MayCreate(path) ? REAL(mkdir)(path, mode) : Fail(EDQUOT);
}

ssize_t read(int file, void* to, size_t size) {
  return IsStale(file) ? Fail(ESTALE) : REAL(read)(file, to, size);
}

ssize_t pread64(int file, void* to, size_t size, off64_t offset) {
  return IsStale(file) ? Fail(ESTALE) : REAL(pread64)(file, to, size, offset);
}

ssize_t write(int file, const void* from, size_t size) {
  BeforeChange(file);
  return REAL(write)(file, from, size);
}

ssize_t pwrite64(int file, const void* from, size_t size, off64_t offset) {
  BeforeChange(file);
  return REAL(pwrite64)(file, from, size, offset);
}

int fsync(int file) {
  BeforeChange(file);
  return REAL(fsync)(file);
}

int rename(const char* from, const char* to) noexcept {
  BeforeChange(from);
  const int result = REAL(rename)(from, to);
  return IsRemote(from) && Setting("SHIM_FAULT") == "lost-reply" ? Fail(ENOENT) : result;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
