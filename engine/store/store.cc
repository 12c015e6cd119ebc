#include "engine/store/store.h"

#include <fmt/format.h>

#include <filesystem>
#include <utility>

#include "engine/core/error.h"
#include "engine/store/database.h"
#include "engine/store/digest.h"
#include "engine/store/private_file.h"

namespace einloom {
namespace {

constexpr int64_t kApplicationId = 0x454c4f4d;  // "ELOM".
constexpr int64_t kFormatVersion = 1;
// A read records its use only this often, so that readers seldom take the write lock.
constexpr int64_t kUseGranularitySeconds = 3600;

int64_t Now() { return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()); }

// It covers the key too, so a value can't pass for that of another entry.
int64_t Checksum(std::string_view kind, std::string_view key, std::string_view value) {
  const std::string all = fmt::format("{}\n{}\n{}", kind, key, value);
  return static_cast<int64_t>(DigestOf(std::as_bytes(std::span(all))).low);
}

// False for an empty database. Throws for one that we must not touch.
bool HasOurTables(Database& database) {
  Rows header = database.Query(
      "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
      "FROM pragma_application_id, pragma_user_version");
  header.Next();
  const int64_t application = header.Integer(0);
  const int64_t version = header.Integer(1);
  if (application == 0 && version == 0 && header.Integer(2) == 0) return false;
  if (application != kApplicationId) {
    throw Error(ErrorCode::kUnavailable, "it is another program's database");
  }
  if (version != kFormatVersion) {
    throw Error(ErrorCode::kUnavailable,
                fmt::format("it has format {}, and this einloom knows only format {}", version,
                            kFormatVersion));
  }
  return true;
}

void CreateTables(Database& database) {
  database.Execute("BEGIN IMMEDIATE");
  // Another process may have been quicker.
  if (!HasOurTables(database)) {
    database.Execute(
        "CREATE TABLE entries (kind TEXT NOT NULL, key TEXT NOT NULL, description TEXT NOT NULL, "
        "last_used INTEGER NOT NULL, checksum INTEGER NOT NULL, value BLOB NOT NULL, "
        "PRIMARY KEY (kind, key))");
    database.Execute("CREATE INDEX entries_by_use ON entries (last_used)");
    database.Execute(fmt::format("PRAGMA application_id = {}", kApplicationId));
    database.Execute(fmt::format("PRAGMA user_version = {}", kFormatVersion));
  }
  database.Execute("COMMIT");
}

std::unique_ptr<Database> Open(const std::string& name, bool create, const StoreOptions& options) {
  // Two stores of one process must not open a file while it is being created: see
  // CreatePrivateFile.
  static std::mutex opening;
  const std::lock_guard lock(opening);
  // An absolute path also keeps SQLite from reading the name as ":memory:" or a URI.
  const std::filesystem::path path =
      std::filesystem::weakly_canonical(std::filesystem::absolute(name));
  if (!create && !std::filesystem::exists(path)) return nullptr;
  CreatePrivateFile(path);
  CheckPrivateDatabase(path);
  auto database = std::make_unique<Database>(path, options.busy_timeout);
  const bool has_tables = HasOurTables(*database);
  HideDatabase(path);
  database->UseWal();
  if (!has_tables) CreateTables(*database);
  return database;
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
    : path_(std::move(path)), options_(options) {}

Store::~Store() = default;

template <typename Action>
void Store::Use(IfMissing if_missing, const Action& action) {
  const std::lock_guard lock(mutex_);
  try {
    if (!database_) database_ = Open(path_, if_missing == IfMissing::kCreate, options_);
    if (database_) action(*database_);
  } catch (const std::runtime_error& error) {
    database_.reset();  // The next call starts afresh, in case the file has been replaced.
    throw Error(ErrorCode::kUnavailable,
                fmt::format("the store {} can't be used: {}", path_, error.what()));
  }
}

std::optional<std::string> Store::Get(std::string_view kind, std::string_view key) {
  std::optional<std::string> value;
  Use(IfMissing::kSkip, [&](Database& database) {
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
  Use(IfMissing::kCreate, [&](Database& database) {
    database.Execute(
        "INSERT OR REPLACE INTO entries (kind, key, description, last_used, checksum, value) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        {kind, key, description, Now(), Checksum(kind, key, value), Blob{value}});
    Trim(database, options_.most_entries);
  });
}

std::vector<StoreEntry> Store::List() {
  std::vector<StoreEntry> entries;
  Use(IfMissing::kSkip, [&](Database& database) {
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
  Use(IfMissing::kSkip,
      [&](Database& database) { removed = database.Execute("DELETE FROM entries"); });
  return removed;
}

}  // namespace einloom
