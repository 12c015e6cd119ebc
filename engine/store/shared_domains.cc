#include "engine/store/shared_domains.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <system_error>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/fork.h"
#include "engine/core/shortage.h"
#include "engine/store/database.h"
#include "engine/store/format.h"
#include "engine/store/local_folder.h"
#include "engine/store/private_file.h"
#include "engine/store/snapshot_folder.h"
#include "engine/store/store_copy.h"

namespace einloom {
namespace {

namespace fs = std::filesystem;

using Head = std::optional<std::string>;

constexpr int64_t kFirstFormatWithDomains = 2;
// Writers that lost wait for a random time up to a bound that doubles, so that they spread out.
constexpr std::chrono::microseconds kFirstPause{1000};
constexpr std::chrono::microseconds kLongestPause{100'000};

fs::path FolderOf(const fs::path& store) { return store.string() + ".domains"; }

[[noreturn]] void RefuseStore(const std::string& path, const std::runtime_error& error) {
  if (MayPass(error)) ReportShortage({Lack::kStore, error.what()});
  throw Error(ErrorCode::kUnavailable,
              fmt::format("the store {} can't be used: {}", path, error.what()));
}

// Changes a file that no one else has seen yet, and syncs it. Returns whether a row changed.
bool EditDraft(const fs::path& file, const SharedDomains::Action& change) {
  Database draft(file, {}, Database::Access::kUnlockedWrite);
  draft.Execute("PRAGMA journal_mode = MEMORY");  // A draft that is cut short is never used.
  draft.Execute("PRAGMA synchronous = FULL");
  draft.Execute("PRAGMA auto_vacuum = FULL");  // Each write copies the file, free pages and all.
  if (ReadStoreFormat(draft) < kStoreFormat) MigrateStore(draft);
  Transaction transaction(draft);
  change(draft);
  transaction.Commit();
  return draft.Integer("SELECT total_changes()") > 0;
}

// With their checksums as they are, so that a damaged row is still known as one.
void CopyDomains(Database& from, Database& to) {
  Rows rows = from.Query(
      "SELECT name, version, id, registered, removed, master_checksum, spec_checksum, master, spec "
      "FROM domains");
  while (rows.Next()) {
    to.Execute("INSERT INTO domains VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
               {rows.Bytes(0), rows.Integer(1), rows.Integer(2), rows.Integer(3), rows.Integer(4),
                rows.Integer(5), rows.Integer(6), Blob{rows.Bytes(7)}, Blob{rows.Bytes(8)}});
  }
}

// Has `write` make the file of the snapshot after `head`, and makes that current unless `write`
// returns false. Returns false if another writer got in first.
bool Publish(const fs::path& folder, const Head& head,
             const std::function<bool(const fs::path&)>& write) {
  const std::string next = NewSnapshotName(head);
  const fs::path draft = SnapshotFile(folder, next);
  try {
    if (!write(draft)) {
      RemoveDatabase(draft);
      return true;
    }
  } catch (const std::runtime_error&) {
    RemoveDatabase(draft);
    throw;
  }
  // From here only a sweep may delete the draft, since a rename that fails may have taken effect.
  const bool won = MoveHead(folder, head, next);
  if (const Head current = won ? next : ReadHead(folder)) SweepSnapshots(folder, *current);
  return won;
}

}  // namespace

SharedDomains::SharedDomains(std::string store_path, std::chrono::milliseconds patience)
    : store_path_(std::move(store_path)), patience_(patience) {}

SharedDomains::~SharedDomains() {
  const DelayFork delay;
  snapshot_.reset();
}

bool SharedDomains::InUse() {
  if (store_path_.empty()) return false;
  const DelayFork delay;
  const std::lock_guard lock(mutex_);
  try {
    if (store_.empty()) {
      const fs::path store = ResolvePath(store_path_);
      is_remote_ = !IsOnLocalDisk(store.parent_path());
      folder_ = FolderOf(store);
      store_ = store;
    }
  } catch (const std::runtime_error& error) {
    RefuseStore(store_path_, error);
  }
  return is_remote_ || access(folder_.c_str(), F_OK) == 0;
}

void SharedDomains::Read(const Action& action) {
  Retry([&](const Head& head) {
    if (head) {
      action(Snapshot(*head));
    } else if (ExistsNow(store_)) {
      try {
        Begin();
        return false;
      } catch (const std::runtime_error&) {  // A home that is full or read-only can still be read.
        if (ReadHead(folder_)) return false;
        ReadStoreFile(action);
      }
    }
    return true;
  });
}

void SharedDomains::Write(bool creates, const Action& change) {
  Retry([&](const Head& head) {
    if (head) return Commit(*head, change);
    if (!creates && !ExistsNow(store_)) return true;
    Begin();
    return false;
  });
}

void SharedDomains::Retry(const std::function<bool(const Head&)>& attempt) {
  const DelayFork delay;
  const std::lock_guard lock(mutex_);
  try {
    // The clock starts after the first attempt, which may have had a large file to copy.
    std::optional<std::chrono::steady_clock::time_point> give_up;
    for (auto pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
      const Head head = ReadHead(folder_);
      try {
        if (attempt(head)) return;
      } catch (const std::runtime_error&) {
        snapshot_.reset();
        // A writer deletes the snapshot that it replaces, even under a reader on another host.
        if (ReadHead(folder_) == head) throw;
      }
      const auto now = std::chrono::steady_clock::now();
      if (!give_up) give_up = now + patience_;
      if (now > *give_up) throw Error(ErrorCode::kResourceExhausted, "other writers keep it busy");
      std::this_thread::sleep_for(std::chrono::microseconds(std::random_device()()) % pause);
    }
  } catch (const std::runtime_error& error) {
    RefuseStore(store_path_, error);
  }
}

Database& SharedDomains::Snapshot(const std::string& name) {
  if (snapshot_ && name == snapshot_name_) return *snapshot_;
  snapshot_.reset();
  const fs::path file = SnapshotFile(folder_, name);
  CheckPrivateFolder(folder_);
  CheckPrivateDatabase(file);
  if (!ExistsNow(file)) {
    throw Error(ErrorCode::kUnavailable, fmt::format("it is damaged: {} is gone", file.string()));
  }
  auto snapshot = std::make_unique<Database>(file, patience_, Database::Access::kUnlockedRead);
  if (ReadStoreFormat(*snapshot) < kFirstFormatWithDomains) {
    throw Error(ErrorCode::kUnavailable, fmt::format("it is damaged: {} is empty", file.string()));
  }
  snapshot_name_ = name;
  snapshot_ = std::move(snapshot);
  return *snapshot_;
}

bool SharedDomains::Commit(const std::string& head, const Action& change) {
  Snapshot(head);     // For its checks.
  snapshot_.reset();  // NFS keeps a deleted file while this host has it open.
  return Publish(folder_, head, [&](const fs::path& draft) {
    CopyPrivateFile(SnapshotFile(folder_, head), draft);
    return EditDraft(draft, change);
  });
}

void SharedDomains::Begin() {
  // The folder comes before the file is read. So a file server that writes a domain to the file
  // either is in time for our copy, or sees the folder afterwards and writes here too.
  CreatePrivateFolders(store_.parent_path());
  CheckPrivateDatabase(store_);
  CreatePrivateFolders(folder_);
  CheckPrivateFolder(folder_);
  Publish(folder_, std::nullopt, [&](const fs::path& draft) {
    CreatePrivateFile(draft);
    EditDraft(draft, [&](Database& to) {
      if (ExistsNow(store_)) ReadStoreFile([&](Database& from) { CopyDomains(from, to); });
    });
    return true;
  });
}

void SharedDomains::ReadStoreFile(const Action& action) const {
  if (is_remote_) {
    const LocalFolderLock lock(LocalFolder());
    // Of a job's many processes that start at once, only the first need make the copy.
    if (ReadHead(folder_)) throw Error(ErrorCode::kUnavailable, "its domains have just moved");
    CopyStore(store_, lock.scratch());
    Database copy(lock.scratch(), patience_);
    action(copy);
  } else {
    CheckNotCutOff(store_);
    CheckPrivateDatabase(store_);
    Database file(store_, patience_);
    if (ReadStoreFormat(file) >= kFirstFormatWithDomains) action(file);
  }
}

int64_t SharedDomainBytes(const fs::path& store) {
  int64_t bytes = 0;
  std::error_code failure;
  for (const fs::directory_entry& entry : fs::directory_iterator(FolderOf(store), failure)) {
    const uintmax_t size = entry.file_size(failure);
    if (!failure) bytes += static_cast<int64_t>(size);
  }
  return bytes;
}

}  // namespace einloom
