// The little of SQLite that the store uses, with ownership. Every failure throws Error with
// SQLite's reason: kResourceExhausted for a full disk or a lock, which may pass by themselves, and
// otherwise kUnavailable. Not thread-safe.
//
// Before 3.51.3, a checkpoint that is starting can miss a commit that starts the log over, and then
// marks pages as copied that never were (sqlite.org/wal.html#walresetbug). So SQLite's automatic
// checkpoints are off, and ours run only while the write lock keeps every commit out. The one that
// SQLite makes on closing is safe, since it needs the whole file to itself.
#ifndef ENGINE_STORE_DATABASE_H_
#define ENGINE_STORE_DATABASE_H_

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

namespace einloom {

// Whether the failure is a full disk or a lock.
bool MayPass(const std::runtime_error& error);

struct Blob {
  std::string_view bytes;
};

using SqlValue = std::variant<int64_t, std::string_view, Blob>;

class Rows {
 public:
  // Moves to the next row, the first included, and says whether there is one.
  bool Next();

  int64_t Integer(int column) const;
  std::string Bytes(int column) const;

 private:
  friend class Database;

  explicit Rows(sqlite3_stmt* statement);

  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

class Database {
 public:
  // The last two take no locks, so they are for a file that no one else writes.
  enum class Access : uint8_t { kLocked, kUnlockedRead, kUnlockedWrite };

  // The file must exist. Reading leaves it as it is until UseWal is called.
  Database(const std::string& path, std::chrono::milliseconds busy_timeout,
           Access access = Access::kLocked);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  // The log is copied into the file, and starts over, whenever it passes `log_bytes`.
  void UseWal(int64_t log_bytes);

  // Closing then doesn't copy the log into the file.
  void LeaveAsItIs();

  // Copies the log into the file and empties it. False if another connection is in the way.
  bool EmptyLog();
  int64_t LogBytes();

  bool IsReadOnly();

  // Whether the path no longer leads to the file that is open.
  bool HasMoved();

  // `values` are copied, and stand for the statement's `?`s.
  Rows Query(const std::string& sql, std::initializer_list<SqlValue> values = {});

  // The first column of the first row, or 0.
  int64_t Integer(const std::string& sql, std::initializer_list<SqlValue> values = {});

  // Returns how many rows the statement changed.
  int64_t Execute(const std::string& sql, std::initializer_list<SqlValue> values = {});

 private:
  friend class Transaction;

  // Whether all of the log is now in the file. It waits `patience` for writers and for readers.
  bool Checkpoint(std::chrono::milliseconds patience);
  void LimitLogFile(int64_t bytes);
  static int AfterCommit(void* self, sqlite3* handle, const char* schema, int log_pages);

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::chrono::milliseconds busy_timeout_;
  int64_t log_bytes_ = 0;
  int64_t page_bytes_ = 0;
};

// Rolls back unless it is committed.
class Transaction {
 public:
  // A writer takes the lock at once, so what it reads stays true until it commits.
  enum class Kind : uint8_t { kRead, kWrite };

  explicit Transaction(Database& database, Kind kind = Kind::kWrite);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  void Commit() { database_.Execute("COMMIT"); }

 private:
  Database& database_;
};

}  // namespace einloom

#endif  // ENGINE_STORE_DATABASE_H_
