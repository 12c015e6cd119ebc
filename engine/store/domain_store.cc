#include "engine/store/domain_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "engine/store/database.h"
#include "engine/store/digest.h"
#include "engine/store/format.h"
#include "engine/store/shared_domains.h"

namespace einloom {
namespace {

using IfMissing = StoreConnection::IfMissing;

constexpr std::string_view kKeyColumns = "name, version, id, registered, spec_checksum";
// Takes the name and the version.
constexpr std::string_view kOneVersion =
    "name = ?1 AND ?2 IN (0, version) AND NOT removed ORDER BY version DESC LIMIT 1";

// It covers the key too, so contents can't pass for those of another row.
int64_t Checksum(const DomainKey& key, std::string_view contents) {
  const std::string all = fmt::format("{}\n{}\n{}\n{}", key.name, key.version, key.id, contents);
  return static_cast<int64_t>(DigestOf(std::as_bytes(std::span(all))).low);
}

DomainKey KeyOf(const Rows& row) {
  return {row.Bytes(0), row.Integer(1), row.Integer(2), row.Integer(3), row.Integer(4)};
}

Rows SelectRows(Database& database, std::string_view condition,
                std::initializer_list<SqlValue> values) {
  return database.Query(
      fmt::format("SELECT {}, removed, master_checksum, master, spec FROM domains WHERE {}",
                  kKeyColumns, condition),
      values);
}

DomainRow RowOf(const Rows& row) {
  DomainRow found{KeyOf(row), row.Integer(5) != 0, row.Bytes(7), row.Bytes(8)};
  if (Checksum(found.key, *found.master) != row.Integer(6)) found.master.reset();
  if (Checksum(found.key, *found.spec) != found.key.checksum) found.spec.reset();
  return found;
}

std::optional<DomainRow> ReadRow(Database& database, std::string_view condition,
                                 std::initializer_list<SqlValue> values) {
  Rows row = SelectRows(database, condition, values);
  return row.Next() ? std::optional(RowOf(row)) : std::nullopt;
}

// A removal changes a key's checksum, so the keys tell whether the rows are the same.
bool StillHas(Database& database, std::string_view name, const std::vector<DomainRow>& seen) {
  Rows rows = database.Query(
      fmt::format("SELECT {} FROM domains WHERE name = ? ORDER BY version", kKeyColumns), {name});
  for (const DomainRow& row : seen) {
    if (!rows.Next() || KeyOf(rows) != row.key) return false;
  }
  return !rows.Next();
}

std::vector<DomainKey> ListKeys(Database& database) {
  // With max(), SQLite takes the other columns from the row that has the maximum.
  Rows rows = database.Query(fmt::format(
      "SELECT {}, max(version) FROM domains WHERE NOT removed GROUP BY name ORDER BY name",
      kKeyColumns));
  std::vector<DomainKey> keys;
  while (rows.Next()) keys.push_back(KeyOf(rows));
  return keys;
}

int64_t LastVersion(Database& database, std::string_view name) {
  return database.Integer("SELECT max(version) FROM domains WHERE name = ?", {name});
}

std::vector<DomainKey> Clashing(const std::vector<DomainKey>& keys, const DomainKey& of) {
  std::vector<DomainKey> clashing;
  std::ranges::copy_if(keys, std::back_inserter(clashing), [&](const DomainKey& key) {
    return key.name == of.name || key.id == of.id;
  });
  return clashing;
}

void Insert(Database& database, const DomainKey& key, bool removed, std::string_view master,
            std::string_view spec) {
  database.Execute(fmt::format("INSERT INTO domains ({}, removed, master_checksum, master, spec) "
                               "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                               kKeyColumns),
                   {key.name, key.version, key.id, key.registered, Checksum(key, spec),
                    int64_t{removed}, Checksum(key, master), Blob{master}, Blob{spec}});
}

// Or one that was damaged after its domain's removal would block the name for good.
int64_t EmptyDamagedMasterFiles(Database& database, std::string_view name) {
  int64_t emptied = 0;
  for (int64_t after = 0;;) {
    const std::optional<DomainRow> row =
        ReadRow(database, "name = ? AND version > ? ORDER BY version LIMIT 1", {name, after});
    if (!row) return emptied;
    after = row->key.version;
    if (row->master) continue;
    emptied += database.Execute(
        "UPDATE domains SET master = x'', master_checksum = ? WHERE name = ? AND version = ?",
        {Checksum(row->key, ""), name, after});
  }
}

// Runs `change` in a transaction that is on the disk when this returns.
void WriteDurably(Database& database, const std::function<void(Database&)>& change) {
  database.Execute("PRAGMA synchronous = FULL");
  Transaction transaction(database);
  // The connection may be days old. Since then a newer einloom may have migrated the file, or
  // someone may have deleted it, and what is written to a deleted file is lost.
  ReadStoreFormat(database);
  if (database.HasMoved()) throw Error(ErrorCode::kUnavailable, "it has been moved or deleted");
  change(database);
  transaction.Commit();
}

}  // namespace

DomainStore::DomainStore(std::string path, std::chrono::milliseconds busy_timeout)
    : connection_(path, busy_timeout, StoreConnection::IfRemote::kRefuse),
      shared_(std::make_unique<SharedDomains>(std::move(path), busy_timeout)) {}

DomainStore::~DomainStore() = default;

void DomainStore::View(const std::function<void(Database&)>& action) {
  if (shared_->InUse()) {
    shared_->Read(action);
  } else {
    connection_.Use(IfMissing::kSkip, action);
  }
}

void DomainStore::Change(IfMissing if_missing, const std::function<void(Database&)>& change) {
  if (!shared_->InUse()) {
    connection_.Use(if_missing, [&](Database& database) { WriteDurably(database, change); });
  }
  // Asked again, since on a file server, a client may have just taken the domains from the file.
  if (shared_->InUse()) shared_->Write(/*creates=*/if_missing == IfMissing::kCreate, change);
}

std::vector<DomainKey> DomainStore::List() {
  std::vector<DomainKey> keys;
  View([&](Database& database) { keys = ListKeys(database); });
  return keys;
}

std::optional<DomainKey> DomainStore::Find(std::string_view name, int64_t version) {
  std::optional<DomainKey> key;
  View([&](Database& database) {
    Rows row = database.Query(
        fmt::format("SELECT {} FROM domains WHERE {}", kKeyColumns, kOneVersion), {name, version});
    key = row.Next() ? std::optional(KeyOf(row)) : std::nullopt;
  });
  return key;
}

std::optional<DomainRow> DomainStore::Read(std::string_view name, int64_t version) {
  std::optional<DomainRow> row;
  View([&](Database& database) { row = ReadRow(database, kOneVersion, {name, version}); });
  return row;
}

DomainHistory DomainStore::History(std::string_view name, int64_t id) {
  DomainHistory history;
  View([&](Database& database) {
    const Transaction snapshot(database, Transaction::Kind::kRead);
    history = {ListKeys(database), LastVersion(database, name),
               ReadRow(database, "name = ? AND id = ? ORDER BY version DESC LIMIT 1", {name, id})};
  });
  return history;
}

std::optional<DomainKey> DomainStore::Add(std::string_view name, int64_t id,
                                          std::string_view master, std::string_view spec,
                                          const DomainHistory& seen) {
  DomainKey key{std::string(name), seen.last_version + 1, id,
                std::chrono::system_clock::to_time_t(std::chrono::system_clock::now())};
  key.checksum = Checksum(key, spec);
  bool is_current = false;
  Change(IfMissing::kCreate, [&](Database& database) {
    is_current = LastVersion(database, name) == seen.last_version &&
                 Clashing(ListKeys(database), key) == Clashing(seen.registered, key);
    if (is_current) Insert(database, key, /*removed=*/false, master, spec);
  });
  return is_current ? std::optional(key) : std::nullopt;
}

DomainRecords DomainStore::Records(std::string_view name) {
  DomainRecords records;
  View([&](Database& database) {
    const Transaction snapshot(database, Transaction::Kind::kRead);
    records = {.registered = ListKeys(database)};
    Rows rows = SelectRows(database, "name = ? ORDER BY version", {name});
    while (rows.Next()) records.rows.push_back(RowOf(rows));
  });
  return records;
}

bool DomainStore::Apply(const DomainChanges& changes, const DomainRecords& seen) {
  const DomainKey& key = changes.added.at(0).key;
  bool is_current = false;
  Change(IfMissing::kCreate, [&](Database& database) {
    is_current = StillHas(database, key.name, seen.rows) &&
                 Clashing(ListKeys(database), key) == Clashing(seen.registered, key);
    if (!is_current) return;
    for (const int64_t version : changes.dropped) {
      database.Execute("DELETE FROM domains WHERE name = ? AND version = ?", {key.name, version});
    }
    for (const DomainRow& row : changes.added) {
      Insert(database, row.key, row.removed, row.master.value_or(""), row.spec.value_or(""));
    }
  });
  return is_current;
}

std::vector<DomainKey> DomainStore::FindDamaged() {
  if (shared_->InUse()) shared_->Read(CheckStoreIntegrity);
  std::vector<DomainKey> keys;
  View([&](Database& database) {
    keys.clear();
    Rows rows = SelectRows(database, "NOT removed ORDER BY name, version", {});
    while (rows.Next()) {
      if (const DomainRow row = RowOf(rows); !row.master || !row.spec) keys.push_back(row.key);
    }
  });
  return keys;
}

int64_t DomainStore::Remove(std::string_view name) {
  int64_t removed = 0;
  Change(IfMissing::kSkip, [&](Database& database) {
    const std::optional<DomainRow> last = ReadRow(database, kOneVersion, {name, int64_t{0}});
    int64_t count = database.Execute("DELETE FROM domains WHERE name = ? AND NOT removed", {name});
    if (last) Insert(database, last->key, /*removed=*/true, last->master.value_or(""), "");
    count += EmptyDamagedMasterFiles(database, name);
    // A second call finds nothing if the first took effect without our learning of it.
    if (count > 0) removed = count;
  });
  return removed;
}

}  // namespace einloom
