#include "engine/store/database.h"

#include <fmt/format.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include <thread>

#include "base/error.h"

namespace einloom {
namespace {

constexpr std::chrono::milliseconds kRetryPause{2};
// A log overshoots by its last transaction, and cutting that off each time would be wasted work.
constexpr int64_t kLogOvershoot = 2;
// One page and its headers, which the commit that starts a log over leaves in it.
constexpr int64_t kEmptyLogPages = 2;

void Check(sqlite3* handle, int status) {
  if (status == SQLITE_OK) return;
  const std::string reason = sqlite3_errmsg(handle);
  // A quota or a limit on a file's size is a failed write, and so is a full disk when it is the
  // log's index that has to grow.
  if (const int detail = sqlite3_extended_errcode(handle);
      detail == SQLITE_IOERR_WRITE || detail == SQLITE_IOERR_SHMSIZE) {
    throw Error(ErrorCode::kResourceExhausted, "a write failed; the disk or a quota may be full");
  }
  switch (status) {
    case SQLITE_FULL:
      throw Error(ErrorCode::kResourceExhausted, "the disk is full");
    case SQLITE_BUSY:
    case SQLITE_PROTOCOL:
      throw Error(ErrorCode::kResourceExhausted, reason);
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      throw Error(ErrorCode::kUnavailable, "it is damaged: " + reason);
    default:
      throw Error(ErrorCode::kUnavailable, reason);
  }
}

int Bind(sqlite3_stmt* statement, int index, const SqlValue& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    return sqlite3_bind_int64(statement, index, *integer);
  }
  const auto* blob = std::get_if<Blob>(&value);
  const std::string_view bytes = blob != nullptr ? blob->bytes : std::get<std::string_view>(value);
  const char* data = bytes.empty() ? "" : bytes.data();  // A null pointer would bind NULL.
  if (blob != nullptr) {
    return sqlite3_bind_blob64(statement, index, data, bytes.size(), SQLITE_TRANSIENT);
  }
  return sqlite3_bind_text64(statement, index, data, bytes.size(), SQLITE_TRANSIENT, SQLITE_UTF8);
}

}  // namespace

Rows::Rows(sqlite3_stmt* statement) : statement_(statement, sqlite3_finalize) {}

bool Rows::Next() {
  const int status = sqlite3_step(statement_.get());
  if (status == SQLITE_ROW) return true;
  if (status != SQLITE_DONE) Check(sqlite3_db_handle(statement_.get()), status);
  return false;
}

int64_t Rows::Integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }

std::string Rows::Bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  if (data == nullptr) return {};
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

bool MayPass(const std::runtime_error& error) {
  const auto* const ours = dynamic_cast<const Error*>(&error);
  return ours != nullptr && ours->code() == ErrorCode::kResourceExhausted;
}

Database::Database(const std::string& path, std::chrono::milliseconds busy_timeout, Access access)
    : handle_(nullptr, sqlite3_close_v2), busy_timeout_(busy_timeout) {
  sqlite3* handle = nullptr;
  const int flags = access == Access::kUnlockedRead ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE;
  const char* const layer = access == Access::kLocked ? nullptr : "unix-none";
  const int status = sqlite3_open_v2(path.c_str(), &handle, flags, layer);
  handle_.reset(handle);
  Check(handle, status);
  sqlite3_busy_timeout(handle, static_cast<int>(busy_timeout.count()));
  sqlite3_wal_autocheckpoint(handle, 0);
  LeaveAsItIs();
}

Database::~Database() {
  // Even reading makes a log and its index. With nothing to copy, closing only deletes them.
  if (LogBytes() == 0) {
    sqlite3_db_config(handle_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
  }
}

void Database::UseWal(int64_t log_bytes) {
  const auto give_up = std::chrono::steady_clock::now() + busy_timeout_;
  const std::string sql = "PRAGMA journal_mode = WAL";
  // When two processes change the mode at once, one fails without waiting on the busy timeout.
  while (sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr) == SQLITE_BUSY &&
         std::chrono::steady_clock::now() < give_up) {
    std::this_thread::sleep_for(kRetryPause);
  }
  if (Rows mode = Query(sql); !mode.Next() || mode.Bytes(0) != "wal") {
    throw Error(ErrorCode::kUnavailable, "its file system can't do write-ahead logging");
  }
  sqlite3_db_config(handle_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
  // A power cut may then lose the last writes, but can't damage the file.
  Execute("PRAGMA synchronous = NORMAL");
  // Some builds overwrite what is deleted, so that making room would first take as much again.
  Execute("PRAGMA secure_delete = FAST");
  log_bytes_ = log_bytes;
  page_bytes_ = Integer("PRAGMA page_size");
  LimitLogFile(kLogOvershoot * log_bytes_);
  sqlite3_wal_hook(handle_.get(), AfterCommit, this);
}

void Database::LimitLogFile(int64_t bytes) {
  Execute(fmt::format("PRAGMA journal_size_limit = {}", bytes));
}

int Database::AfterCommit(void* self, sqlite3* /*handle*/, const char* /*schema*/, int log_pages) {
  Database& database = *static_cast<Database*>(self);
  try {
    if (log_pages * database.page_bytes_ >= database.log_bytes_) database.Checkpoint({});
  } catch (const std::exception&) {  // The commit stands, and the next one tries again.
  }
  return SQLITE_OK;
}

// A connection can't checkpoint inside a transaction, so a second one holds the lock. SQLite's FULL
// and TRUNCATE modes would not do: when the lock is taken, they go on without it.
bool Database::Checkpoint(std::chrono::milliseconds patience) {
  const auto give_up = std::chrono::steady_clock::now() + patience;
  Database guard(sqlite3_db_filename(handle_.get(), "main"), patience);
  if (HasMoved()) return false;  // The guard has opened another file.
  const Transaction no_commits(guard);
  for (;; std::this_thread::sleep_for(kRetryPause)) {
    int pages = 0;
    int copied = 0;
    const int status = sqlite3_wal_checkpoint_v2(handle_.get(), "main", SQLITE_CHECKPOINT_PASSIVE,
                                                 &pages, &copied);
    if (status != SQLITE_BUSY) Check(handle_.get(), status);
    if (status == SQLITE_OK && copied == pages) return true;
    if (std::chrono::steady_clock::now() >= give_up) return false;
  }
}

void Database::LeaveAsItIs() {
  sqlite3_db_config(handle_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
}

bool Database::EmptyLog() {
  const auto give_up = std::chrono::steady_clock::now() + busy_timeout_;
  if (LogBytes() == 0) return true;
  for (; Checkpoint(busy_timeout_); std::this_thread::sleep_for(kRetryPause)) {
    // Only a commit starts the log over and cuts its file, so make one that changes nothing.
    LimitLogFile(0);
    Transaction transaction(*this);
    Execute(fmt::format("PRAGMA user_version = {}", Integer("PRAGMA user_version")));
    transaction.Commit();
    LimitLogFile(kLogOvershoot * log_bytes_);
    if (LogBytes() <= kEmptyLogPages * page_bytes_) return true;
    if (std::chrono::steady_clock::now() >= give_up) break;
  }
  return false;
}

int64_t Database::LogBytes() {
  const char* const file = sqlite3_db_filename(handle_.get(), "main");
  if (file == nullptr || *file == '\0') return 0;
  struct stat log{};
  return stat(sqlite3_filename_wal(file), &log) == 0 ? log.st_size : 0;
}

bool Database::IsReadOnly() { return sqlite3_db_readonly(handle_.get(), "main") == 1; }

bool Database::HasMoved() {
  int moved = 0;
  sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  return moved != 0;
}

Rows Database::Query(const std::string& sql, std::initializer_list<SqlValue> values) {
  sqlite3_stmt* statement = nullptr;
  Check(handle_.get(), sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &statement, nullptr));
  Rows rows(statement);
  int index = 0;
  for (const SqlValue& value : values) Check(handle_.get(), Bind(statement, ++index, value));
  return rows;
}

int64_t Database::Integer(const std::string& sql, std::initializer_list<SqlValue> values) {
  Rows row = Query(sql, values);
  return row.Next() ? row.Integer(0) : 0;
}

int64_t Database::Execute(const std::string& sql, std::initializer_list<SqlValue> values) {
  Rows rows = Query(sql, values);
  while (rows.Next()) {
  }
  return sqlite3_changes64(handle_.get());
}

Transaction::Transaction(Database& database, Kind kind) : database_(database) {
  database.Execute(kind == Kind::kWrite ? "BEGIN IMMEDIATE" : "BEGIN");
}

Transaction::~Transaction() {
  sqlite3* const handle = database_.handle_.get();
  if (sqlite3_get_autocommit(handle) == 0) {
    sqlite3_exec(handle, "ROLLBACK", nullptr, nullptr, nullptr);
  }
}

}  // namespace einloom
