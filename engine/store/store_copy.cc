#include "engine/store/store_copy.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/file_descriptor.h"
#include "engine/store/database.h"
#include "engine/store/format.h"
#include "engine/store/private_file.h"

namespace einloom {
namespace {

namespace fs = std::filesystem;

// SQLite rebuilds the log's index, so that is not among them.
constexpr std::array kDataSuffixes = {"", "-wal", "-journal"};
constexpr size_t kCopyBytes = size_t{1} << 20;
constexpr int kMostCopies = 10;

// Changes with each write. The files are opened, since stat alone may answer from NFS's cache.
std::string StateOf(const std::string& store) {
  std::string state;
  for (const char* suffix : kDataSuffixes) {
    const FileDescriptor file(open((store + suffix).c_str(), O_RDONLY | O_CLOEXEC));
    struct stat status{};
    if (file.is_open() && fstat(file.get(), &status) == 0) {
      state += fmt::format("{}:{}:{}:{}.{} ", suffix, status.st_ino, status.st_size,
                           status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    }
  }
  return state;
}

// The host whose disk it is may be writing it. False if it was, since the copy may then be torn.
bool CopyIfQuiet(const std::string& store, const std::string& to) {
  const std::string before = StateOf(store);
  RemoveDatabase(to);
  try {
    for (const std::string suffix : kDataSuffixes) {
      if (suffix.empty() || fs::exists(store + suffix))
        CopyPrivateFile(store + suffix, to + suffix);
    }
  } catch (const Error&) {
    if (StateOf(store) == before) throw;
    return false;
  }
  return StateOf(store) == before;
}

}  // namespace

// By plain reads and writes, which are all that every network file system has.
void CopyPrivateFile(const fs::path& from, const fs::path& to) {
  const FileDescriptor source(open(from.c_str(), O_RDONLY | O_CLOEXEC));
  if (!source.is_open()) RefuseByErrno(from, "read");
  const FileDescriptor target(
      open(to.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!target.is_open()) RefuseByErrno(to, "created");
  std::vector<char> buffer(kCopyBytes);
  for (ssize_t count = 0; (count = read(source.get(), buffer.data(), buffer.size())) != 0;) {
    if (count < 0 && errno != EINTR) RefuseByErrno(from, "read");
    for (ssize_t done = 0; done < count;) {
      const ssize_t written = write(target.get(), buffer.data() + done, count - done);
      if (written < 0 && errno != EINTR) RefuseByErrno(to, "written");
      if (written > 0) done += written;
    }
  }
  // NFS may report a failed write only now.
  if (fsync(target.get()) != 0) RefuseByErrno(to, "written");
}

void CopyStore(const fs::path& store, const fs::path& to) {
  CheckPrivateDatabase(store);
  for (int copies = 1; !CopyIfQuiet(store, to); ++copies) {
    if (copies == kMostCopies) {
      throw Error(ErrorCode::kResourceExhausted, "another host keeps writing it");
    }
  }
  CheckNotCutOff(to);
  Database copy(to, {});
  CheckStoreIntegrity(copy);
  copy.Execute("PRAGMA journal_mode = DELETE");  // This moves the log into the file.
  MigrateStore(copy);
}

}  // namespace einloom
