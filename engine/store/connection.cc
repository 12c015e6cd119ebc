#include "engine/store/connection.h"

#include <fmt/format.h>

#include <filesystem>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/fork.h"
#include "engine/core/shortage.h"
#include "engine/store/database.h"
#include "engine/store/format.h"
#include "engine/store/local_cache.h"
#include "engine/store/private_file.h"
#include "engine/store/shared_domains.h"

namespace einloom {
namespace {

struct Connections {
  std::mutex mutex;
  std::set<std::unique_ptr<Database>*> databases;
};

// A child would inherit SQLite's record of the locks on an open file, but not the locks, and even a
// new connection would trust that record. So all are closed before a fork, and open again on use.
Connections& AllConnections() {
  static Connections* const all = [] {
    BeforeFork([] {
      for (std::unique_ptr<Database>* database : AllConnections().databases) database->reset();
    });
    return new Connections;
  }();
  return *all;
}

}  // namespace

StoreConnection::StoreConnection(std::string path, std::chrono::milliseconds busy_timeout,
                                 IfRemote if_remote, int64_t log_bytes)
    : path_(std::move(path)),
      busy_timeout_(busy_timeout),
      if_remote_(if_remote),
      log_bytes_(log_bytes) {
  const DelayFork delay;
  const std::lock_guard lock(AllConnections().mutex);
  if (!path_.empty()) AllConnections().databases.insert(&database_);
}

StoreConnection::~StoreConnection() {
  const DelayFork delay;
  database_.reset();
  const std::lock_guard lock(AllConnections().mutex);
  AllConnections().databases.erase(&database_);
}

void StoreConnection::Use(IfMissing if_missing, const std::function<void(Database&)>& action) {
  const DelayFork delay;
  const std::lock_guard lock(mutex_);
  try {
    Run(if_missing, Check::kHeader, action);
  } catch (const std::runtime_error& error) {
    throw Error(ErrorCode::kUnavailable, NoteFailure(error));
  }
}

std::optional<std::string> StoreConnection::CheckAndUse(
    const std::function<void(Database&)>& action) {
  const DelayFork delay;
  const std::lock_guard lock(mutex_);
  try {
    Run(IfMissing::kCreate, Check::kWhole, action);
    return std::nullopt;
  } catch (const std::runtime_error& error) {
    std::string message = NoteFailure(error);
    if (MayPass(error)) return message;
    throw Error(ErrorCode::kUnavailable, message);
  }
}

void StoreConnection::Run(IfMissing if_missing, Check check,
                          const std::function<void(Database&)>& action) {
  const auto attempt = [&] {
    if (!database_ || (check == Check::kWhole && !path_.empty())) {
      database_ = Open(if_missing, check);
    }
    if (database_) action(*database_);
  };
  if (!cache_.empty() && IdentityOfCache(cache_) != cache_identity_) Abandon();
  try {
    attempt();
  } catch (const std::runtime_error& error) {
    if (cache_.empty() || MayPass(error)) throw;
    Abandon();
    DiscardLocalCache(cache_);
    attempt();
  }
}

std::unique_ptr<Database> StoreConnection::Open(IfMissing if_missing, Check check) {
  if (path_.empty()) {
    auto database = std::make_unique<Database>(":memory:", busy_timeout_);
    MigrateStore(*database);
    return database;
  }
  cache_.clear();
  std::filesystem::path path = ResolvePath(path_);
  if (if_remote_ == IfRemote::kUseLocalCache && !IsOnLocalDisk(path.parent_path())) {
    path = PrepareLocalCache(path);
    cache_ = path;
  }
  // Two stores of one process must not open a file while it is being created: see
  // CreatePrivateFile.
  static std::mutex opening;
  const std::lock_guard lock(opening);
  if (if_missing == IfMissing::kSkip && !std::filesystem::exists(path)) return nullptr;
  CheckNotCutOff(path);
  CreatePrivateFile(path);
  CheckPrivateDatabase(path);
  // A file can be mounted by itself. Its folder is then no place for its log or its domains.
  if (!IsOnLocalDisk(path)) {
    throw Error(ErrorCode::kUnavailable,
                "it is on a network file system, but its folder is not; mount the whole folder");
  }
  auto database = std::make_unique<Database>(path, busy_timeout_);
  if (check == Check::kWhole) {
    if (database->IsReadOnly()) throw Error(ErrorCode::kUnavailable, "it is read-only");
    CheckStoreIntegrity(*database);
  }
  const int64_t format = ReadStoreFormat(*database);
  HideDatabase(path);
  database->UseWal(log_bytes_);
  if (format < kStoreFormat) MigrateStore(*database);
  if (!cache_.empty()) cache_identity_ = IdentityOfCache(cache_);
  return database;
}

void StoreConnection::Abandon() {
  if (database_) database_->LeaveAsItIs();
  database_.reset();
}

std::string StoreConnection::NoteFailure(const std::runtime_error& error) {
  if (MayPass(error)) ReportShortage({Lack::kStore, error.what()});
  // The next call starts afresh, in case the file has been replaced. But on a full disk, a new
  // connection might find no room for the log's index, and then couldn't even read.
  if (!path_.empty() && !MayPass(error)) Abandon();
  if (!cache_.empty()) {
    return fmt::format("the local cache {} can't be used: {}", cache_, error.what());
  }
  return fmt::format("the store {} can't be used: {}", path_.empty() ? "in memory" : path_,
                     error.what());
}

int64_t StoreFileBytes(const std::string& path) {
  if (path.empty()) return 0;
  int64_t bytes = 0;
  try {
    // The log is beside the file itself, and not beside a link to it.
    std::filesystem::path file = ResolvePath(path);
    bytes = SharedDomainBytes(file);
    if (!IsOnLocalDisk(file.parent_path())) file = LocalCacheOf(file);
    for (const char* suffix : {"", "-wal"}) {
      bytes += static_cast<int64_t>(std::filesystem::file_size(file.string() + suffix));
    }
  } catch (const std::runtime_error&) {  // What is missing takes no room.
  }
  return bytes;
}

}  // namespace einloom
