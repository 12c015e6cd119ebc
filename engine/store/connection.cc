#include "engine/store/connection.h"

#include <fmt/format.h>

#include <filesystem>
#include <utility>

#include "engine/core/error.h"
#include "engine/store/database.h"
#include "engine/store/format.h"
#include "engine/store/private_file.h"

namespace einloom {
namespace {

std::unique_ptr<Database> Open(const std::string& name, bool create,
                               std::chrono::milliseconds busy_timeout) {
  if (name.empty()) {
    auto database = std::make_unique<Database>(":memory:", busy_timeout);
    MigrateStore(*database);
    return database;
  }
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
  auto database = std::make_unique<Database>(path, busy_timeout);
  const int64_t format = ReadStoreFormat(*database);
  HideDatabase(path);
  database->UseWal();
  if (format < kStoreFormat) MigrateStore(*database);
  return database;
}

}  // namespace

StoreConnection::StoreConnection(std::string path, std::chrono::milliseconds busy_timeout)
    : path_(std::move(path)), busy_timeout_(busy_timeout) {}

StoreConnection::~StoreConnection() = default;

void StoreConnection::Use(IfMissing if_missing, const std::function<void(Database&)>& action) {
  const std::lock_guard lock(mutex_);
  try {
    if (!database_) database_ = Open(path_, if_missing == IfMissing::kCreate, busy_timeout_);
    if (database_) action(*database_);
  } catch (const std::runtime_error& error) {
    // The next call starts afresh, in case the file has been replaced.
    if (!path_.empty()) database_.reset();
    throw Error(ErrorCode::kUnavailable,
                fmt::format("the store {} can't be used: {}", path_.empty() ? "in memory" : path_,
                            error.what()));
  }
}

}  // namespace einloom
