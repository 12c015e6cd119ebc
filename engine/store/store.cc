#include "engine/store/store.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "engine/store/database.h"
#include "engine/store/digest.h"

namespace einloom {
namespace {

using IfMissing = StoreConnection::IfMissing;

// A read records its use only this often, so that readers seldom take the write lock.
constexpr int64_t kUseGranularitySeconds = 3600;

int64_t Now() { return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()); }

// It covers the key too, so a value can't pass for that of another entry.
int64_t Checksum(std::string_view kind, std::string_view key, std::string_view value) {
  const std::string all = fmt::format("{}\n{}\n{}", kind, key, value);
  return static_cast<int64_t>(DigestOf(std::as_bytes(std::span(all))).low);
}

// A small store gets a small log, at the price of more syncs.
int64_t LogBytesFor(const StoreOptions& options) {
  if (options.most_bytes == 0) return kDefaultLogBytes;
  return std::clamp(options.most_bytes / 8, int64_t{64} << 10, kDefaultLogBytes);
}

// The log can't start over while a reader, such as a backup, holds an old view of the file.
void BoundLog(Database& database, const StoreOptions& options) {
  if (database.LogBytes() > 4 * LogBytesFor(options) && !database.EmptyLog()) {
    throw Error(ErrorCode::kResourceExhausted, "a reader keeps its log from being emptied");
  }
}

void TrimToCount(Database& database, int64_t most_entries) {
  // Counting takes a millisecond in a full store, so it is done once in a hundredth of its size.
  const int64_t period = (most_entries / 100) + 1;
  if (database.Integer("SELECT last_insert_rowid()") % period != 0) return;
  database.Execute(
      "DELETE FROM entries WHERE rowid IN "
      "(SELECT rowid FROM entries ORDER BY last_used DESC, rowid DESC LIMIT -1 OFFSET ?)",
      {most_entries});
}

// Pages are counted, and not values: the file's header has their number, so no table is scanned.
int64_t UsedBytes(Database& database) {
  return (database.Integer("PRAGMA page_count") - database.Integer("PRAGMA freelist_count")) *
         database.Integer("PRAGMA page_size");
}

// For the pages that are not the entries': the roots of the tables, and the domains. A page may be
// half empty, and an allowance that fell short would let domains crowd out every entry.
int64_t Allowance(Database& database) {
  return database.Integer(
      "SELECT (SELECT count(*) + 1 FROM sqlite_schema) * (SELECT page_size FROM pragma_page_size) "
      "+ 2 * total(length(master) + length(spec) + 2 * length(name) + 64) FROM domains");
}

void TrimToBytes(Database& database, int64_t most_bytes) {
  if (most_bytes == 0 || UsedBytes(database) <= most_bytes) return;
  const int64_t allowance = Allowance(database);
  // The steps grow, for a limit that has just been lowered a long way.
  for (int64_t dropped = 0; UsedBytes(database) - allowance > most_bytes;) {
    const int64_t step = database.Execute(
        "DELETE FROM entries WHERE rowid IN "
        "(SELECT rowid FROM entries ORDER BY last_used, rowid LIMIT ?)",
        {1 + std::min<int64_t>(dropped / 16, 64)});
    if (step == 0) return;
    dropped += step;
  }
}

// Free pages are reused, but only rewriting the file gives them back to the disk.
void ShrinkIfMostlyFree(Database& database) {
  if (2 * database.Integer("PRAGMA freelist_count") < database.Integer("PRAGMA page_count")) return;
  try {
    database.Execute("VACUUM");
    database.EmptyLog();
  } catch (const Error&) {  // It needs room for a copy, and a large file works as well.
  }
}

}  // namespace

Store::Store(std::string path, const StoreOptions& options)
    : options_(options),
      connection_(std::move(path), options.busy_timeout, StoreConnection::IfRemote::kUseLocalCache,
                  LogBytesFor(options)) {}

std::optional<std::string> Store::Open() {
  return connection_.CheckAndUse([&](Database& database) {
    Transaction transaction(database);
    TrimToBytes(database, options_.most_bytes);
    transaction.Commit();
    ShrinkIfMostlyFree(database);
  });
}

std::optional<std::string> Store::Get(std::string_view kind, std::string_view key) {
  std::optional<std::string> value;
  connection_.Use(IfMissing::kSkip, [&](Database& database) {
    int64_t last_used = 0;
    if (Rows row = database.Query(
            "SELECT value, checksum, last_used FROM entries WHERE kind = ? AND key = ?",
            {kind, key});
        row.Next() && Checksum(kind, key, row.Bytes(0)) == row.Integer(1)) {
      value = row.Bytes(0);
      last_used = row.Integer(2);
    }
    if (!value || last_used > Now() - kUseGranularitySeconds) return;
    try {
      database.Execute("UPDATE entries SET last_used = ? WHERE kind = ? AND key = ?",
                       {Now(), kind, key});
    } catch (const Error&) {  // A full disk doesn't spoil the value.
    }
  });
  return value;
}

void Store::Put(std::string_view kind, std::string_view key, std::string_view description,
                std::string_view value) {
  if (options_.most_bytes != 0 && std::ssize(value) > options_.most_bytes) return;
  connection_.Use(IfMissing::kCreate, [&](Database& database) {
    BoundLog(database, options_);
    Transaction transaction(database);
    database.Execute(
        "INSERT OR REPLACE INTO entries (kind, key, description, last_used, checksum, value) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        {kind, key, description, Now(), Checksum(kind, key, value), Blob{value}});
    TrimToCount(database, options_.most_entries);
    TrimToBytes(database, options_.most_bytes);
    transaction.Commit();
  });
}

std::vector<StoreEntry> Store::List() {
  std::vector<StoreEntry> entries;
  connection_.Use(IfMissing::kSkip, [&](Database& database) {
    entries.clear();
    Rows rows = database.Query(
        "SELECT kind, key, description, length(value) FROM entries "
        "ORDER BY last_used DESC, rowid DESC");
    while (rows.Next()) {
      entries.push_back({rows.Bytes(0), rows.Bytes(1), rows.Bytes(2), rows.Integer(3)});
    }
  });
  return entries;
}

int64_t Store::Clear() {
  int64_t removed = 0;
  connection_.Use(IfMissing::kSkip, [&](Database& database) {
    removed = database.Execute("DELETE FROM entries");
    ShrinkIfMostlyFree(database);
  });
  return removed;
}

}  // namespace einloom
