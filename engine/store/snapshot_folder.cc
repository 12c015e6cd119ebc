#include "engine/store/snapshot_folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <random>
#include <system_error>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/file_descriptor.h"
#include "engine/store/private_file.h"

namespace einloom {
namespace {

namespace fs = std::filesystem;

constexpr const char* kHead = "head";
// A listing that overlaps a rename may show both names or neither, so one look proves no damage.
constexpr int kMostLooks = 20;
constexpr std::chrono::milliseconds kLookPause{10};

// Negative for a name that is not ours, such as the .nfsXXXX of a deleted file that is still open.
int64_t GenerationOf(const std::string& name) {
  uint64_t generation = 0;
  const auto [end, failure] = std::from_chars(name.data(), name.data() + name.size(), generation);
  const bool is_ours = failure == std::errc() && *end == '-' && generation < INT64_MAX;
  return is_ours ? static_cast<int64_t>(generation) : -1;
}

// Opening a folder makes an NFS client ask the server whether it has changed.
std::vector<std::string> NamesIn(const fs::path& folder) {
  std::vector<std::string> names;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (GenerationOf(path.filename()) >= 0) names.push_back(path.filename());
  }
  return names;
}

bool IsFirst(const std::string& name) { return GenerationOf(name) == 0; }

}  // namespace

std::string NewSnapshotName(const std::optional<std::string>& head) {
  std::random_device random;
  return fmt::format("{}-{:08x}{:08x}{:08x}", head ? GenerationOf(*head) + 1 : 0, random(),
                     random(), random());
}

fs::path SnapshotFile(const fs::path& folder, const std::string& name) {
  return folder / (name + ".db");
}

std::optional<std::string> ReadHead(const fs::path& folder) {
  for (int look = 0; look < kMostLooks; ++look) {
    if (ExistsNow(folder / kHead)) {
      if (const std::vector<std::string> names = NamesIn(folder / kHead); names.size() == 1) {
        return names.front();
      }
    } else if (!fs::exists(folder) || std::ranges::all_of(NamesIn(folder), IsFirst)) {
      return std::nullopt;
    }
    std::this_thread::sleep_for(kLookPause);
  }
  throw Error(ErrorCode::kUnavailable,
              fmt::format("it is damaged: {} must hold one file, named as the current snapshot",
                          (folder / kHead).string()));
}

bool MoveHead(const fs::path& folder, const std::optional<std::string>& head,
              const std::string& next) {
  // The first head arrives with its folder, which can't replace a folder that has one.
  const fs::path from = head ? folder / kHead / *head : folder / (next + ".head");
  const fs::path to = head ? folder / kHead / next : folder / kHead;
  if (!head) CreatePrivateFile(from / next);
  SyncFolder(folder);
  if (std::rename(from.c_str(), to.c_str()) == 0) {
    SyncFolder(to.parent_path());
    return true;
  }
  const int reason = errno;
  // If the server's reply is lost, NFS sends a rename again, and reports that the second one
  // failed.
  if (ReadHead(folder) == next) return true;
  if (reason == ENOENT || reason == ESTALE || reason == ENOTEMPTY || reason == EEXIST) return false;
  errno = reason;
  RefuseByErrno(from, "renamed");
}

// Later generations are spared, since their writers may still win.
void SweepSnapshots(const fs::path& folder, const std::string& head) {
  SyncFolder(folder / kHead);  // Or a power cut could bring back a head whose file is gone.
  try {
    for (const std::string& name : NamesIn(folder)) {
      if (GenerationOf(name) > GenerationOf(head) || name.starts_with(head)) continue;
      std::error_code ignored;
      fs::remove_all(folder / name, ignored);
    }
  } catch (const fs::filesystem_error&) {  // The next writer sweeps again.
  }
}

// NFS remembers for up to a minute that a name is missing, unless its folder is opened.
bool ExistsNow(const fs::path& path) {
  if (fs::exists(path)) return true;
  const fs::path parent = path.parent_path();
  if (!path.has_relative_path() || !ExistsNow(parent)) return false;
  const FileDescriptor opened(open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return fs::exists(path);
}

}  // namespace einloom
