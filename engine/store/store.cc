#include "engine/store/store.h"

#include <fmt/format.h>

#include <utility>

#include "engine/core/error.h"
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

void Trim(Database& database, int64_t most_entries) {
  // Counting takes a millisecond in a full store, so it is done once in a hundredth of its size.
  const int64_t period = (most_entries / 100) + 1;
  if (Rows row = database.Query("SELECT last_insert_rowid()");
      row.Next() && row.Integer(0) % period != 0) {
    return;
  }
  database.Execute(
      "DELETE FROM entries WHERE rowid IN "
      "(SELECT rowid FROM entries ORDER BY last_used DESC, rowid DESC LIMIT -1 OFFSET ?)",
      {most_entries});
}

}  // namespace

Store::Store(std::string path, const StoreOptions& options)
    : most_entries_(options.most_entries), connection_(std::move(path), options.busy_timeout) {}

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
  connection_.Use(IfMissing::kCreate, [&](Database& database) {
    database.Execute(
        "INSERT OR REPLACE INTO entries (kind, key, description, last_used, checksum, value) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        {kind, key, description, Now(), Checksum(kind, key, value), Blob{value}});
    Trim(database, most_entries_);
  });
}

std::vector<StoreEntry> Store::List() {
  std::vector<StoreEntry> entries;
  connection_.Use(IfMissing::kSkip, [&](Database& database) {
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
  connection_.Use(IfMissing::kSkip,
                  [&](Database& database) { removed = database.Execute("DELETE FROM entries"); });
  return removed;
}

}  // namespace einloom
