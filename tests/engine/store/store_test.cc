#include "engine/store/store.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/store/digest.h"
#include "engine/store/domain_store.h"
#include "tests/engine/core/error_matcher.h"
#include "tests/engine/store/store_fixture.h"

namespace einloom {
namespace {

namespace fs = std::filesystem;

class StoreTest : public StoreFixture {
 protected:
  void ExpectRefusedAndUntouched(const std::string& words) {
    const std::string before = ReadFile();
    Store store(path);
    EXPECT_THAT([&] { store.Put("plan", "k", "", "v"); }, Fails(ErrorCode::kUnavailable, words));
    EXPECT_THAT([&] { store.Clear(); }, Fails(ErrorCode::kUnavailable, words));
    EXPECT_THAT([&] { DomainStore(path).Add("NN", 1, "m", "s", {}); },
                Fails(ErrorCode::kUnavailable, words));
    EXPECT_TRUE(ReadFile() == before);
  }

  // As the first release wrote it. Entry i has the key i, and i hundred bytes.
  void WriteFormat1(int64_t entries) const {
    WriteFile("");
    Database database = Connect();
    database.UseWal();
    database.Execute(
        "CREATE TABLE entries (kind TEXT NOT NULL, key TEXT NOT NULL, description TEXT NOT NULL, "
        "last_used INTEGER NOT NULL, checksum INTEGER NOT NULL, value BLOB NOT NULL, "
        "PRIMARY KEY (kind, key))");
    database.Execute("CREATE INDEX entries_by_use ON entries (last_used)");
    database.Execute("PRAGMA application_id = 0x454c4f4d");
    database.Execute("PRAGMA user_version = 1");
    for (int64_t i = 0; i < entries; ++i) {
      const std::string key = std::to_string(i);
      const std::string value(i * 100, '\xfe');
      const std::string summed = std::string("plan\n").append(key).append("\n").append(value);
      const auto checksum = static_cast<int64_t>(DigestOf(std::as_bytes(std::span(summed))).low);
      database.Execute("INSERT INTO entries VALUES ('plan', ?, ?, ?, ?, ?)",
                       {key, "entry " + key, i, checksum, Blob{value}});
    }
  }

  std::string Ask(const std::string& sql) const {
    Database database = Connect();
    Rows row = database.Query(sql);
    return row.Next() ? row.Bytes(0) : "";
  }
};

std::optional<DomainKey> Add(DomainStore& store, const std::string& name, int64_t id,
                             const std::string& spec) {
  return store.Add(name, id, "master of " + spec, spec, store.History(name, id));
}

TEST_F(StoreTest, KeepsAnyBytesByKindAndKey) {
  const std::string bytes("a\0\xff", 3);
  const std::string text = "'); DROP TABLE entries; --";
  Store(path).Put("plan", text, "old", "old");
  Store(path).Put("plan", text, text, bytes);
  Store store(path);
  store.Put("code", text, "", "");
  EXPECT_EQ(store.Get("plan", text), bytes);
  EXPECT_EQ(store.Get("code", text), "");
  EXPECT_EQ(store.Get("plan", "other"), std::nullopt);
  EXPECT_THAT(store.List(), testing::ElementsAre(testing::FieldsAre("code", text, "", 0),
                                                 testing::FieldsAre("plan", text, text, 3)));
  EXPECT_EQ(store.Clear(), 2);
  EXPECT_TRUE(Store(path).List().empty());
}

TEST_F(StoreTest, OnlyWritingCreatesItAndOnlyForTheOwner) {
  Store store(folder / "a/b/store.db");
  EXPECT_EQ(store.Get("plan", "k"), std::nullopt);
  EXPECT_EQ(store.Clear(), 0);
  EXPECT_TRUE(fs::is_empty(folder));
  store.Put("plan", "k", "", "v");
  EXPECT_TRUE(fs::exists(folder / "a/b/store.db-wal"));
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    EXPECT_EQ(entry.status().permissions(),
              entry.is_directory() ? fs::perms{0700} : fs::perms{0600});
  }
}

TEST_F(StoreTest, AdoptsAnEmptyFileAndHidesIt) {
  WriteFile("");
  fs::permissions(path, fs::perms{0644});
  Store(path).Put("plan", "k", "", "v");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms{0600});
}

TEST_F(StoreTest, RefusesWhatOthersCanWrite) {
  Store(path).Put("plan", "k", "", "v");
  fs::permissions(path, fs::perms{0620});
  ExpectRefusedAndUntouched("other users");
  fs::permissions(path, fs::perms{0600});
  fs::permissions(folder, fs::perms{0777});
  ExpectRefusedAndUntouched("anyone may replace");
}

TEST_F(StoreTest, LeavesAFileThatIsNoDatabase) {
  WriteFile(std::string(5000, 'x'));
  ExpectRefusedAndUntouched("not a database");
}

TEST_F(StoreTest, LeavesAStoreThatIsCutOff) {
  Store(path).Put("plan", "k", "", "v");
  fs::resize_file(path, 5000);
  ExpectRefusedAndUntouched("malformed");
}

TEST_F(StoreTest, LeavesAnotherProgramsDatabase) {
  WriteFile("");
  Connect().Execute("CREATE TABLE entries (name)");
  ExpectRefusedAndUntouched("another program");
}

TEST_F(StoreTest, LeavesANewerStore) {
  Store(path).Put("plan", "k", "", "v");
  Connect().Execute("PRAGMA user_version = 3");
  ExpectRefusedAndUntouched("format 3");
}

TEST_F(StoreTest, OpensFormat1Whole) {
  WriteFormat1(60);
  Store store(path);
  const std::vector<StoreEntry> entries = store.List();
  ASSERT_EQ(entries.size(), 60);
  for (int64_t i = 0; i < 60; ++i) {
    const std::string key = std::to_string(i);
    EXPECT_THAT(entries[59 - i], testing::FieldsAre("plan", key, "entry " + key, i * 100));
    EXPECT_EQ(store.Get("plan", key), std::string(i * 100, '\xfe'));
  }
  EXPECT_EQ(Ask("PRAGMA user_version"), "2");
  EXPECT_EQ(Ask("PRAGMA integrity_check"), "ok");
  DomainStore domains(path);
  EXPECT_TRUE(Add(domains, "NN", 1, "first"));

  const std::string schema_query = "SELECT group_concat(sql) FROM sqlite_schema";
  const std::string migrated = Ask(schema_query);
  path = folder / "new.db";
  Store(path).Put("plan", "k", "", "v");
  EXPECT_EQ(migrated, Ask(schema_query));
}

TEST_F(StoreTest, AFailedMigrationLeavesFormat1) {
  WriteFormat1(3);
  Connect().Execute("CREATE TABLE domains (in_the_way)");
  EXPECT_THAT([&] { Store(path).List(); }, Fails(ErrorCode::kUnavailable, "already exists"));
  EXPECT_EQ(Ask("PRAGMA user_version"), "1");
  Connect().Execute("DROP TABLE domains");
  EXPECT_EQ(Store(path).List().size(), 3);
}

TEST_F(StoreTest, ATransactionRollsBackUnlessItIsCommitted) {
  WriteFormat1(3);
  Database database = Connect();
  {
    const Transaction transaction(database);
    database.Execute("DELETE FROM entries");
    database.Execute("PRAGMA user_version = 7");
  }
  EXPECT_EQ(Ask("PRAGMA user_version"), "1");
  EXPECT_EQ(database.Execute("DELETE FROM entries"), 3);
}

TEST_F(StoreTest, KeepsVersionsOfDomainsThroughClearingAndEviction) {
  DomainStore domains(path);
  EXPECT_TRUE(domains.List().empty());
  EXPECT_TRUE(fs::is_empty(folder));
  Add(domains, "NN", 1, "first");
  Add(domains, "NN", 1, "second");
  Store store(path, {.most_entries = 0});
  store.Put("plan", "k", "", "v");
  store.Clear();
  DomainStore other(path);
  EXPECT_EQ(other.Read("NN", 1).value_or(DomainRow{}).spec, "first");
  EXPECT_EQ(other.Read("NN", 0).value_or(DomainRow{}).spec, "second");
  EXPECT_FALSE(other.Find("NN", 3));
  EXPECT_THAT(other.List(), testing::ElementsAre(other.Find("NN", 2)));
}

TEST_F(StoreTest, ARemovedDomainLeavesItsMasterFileAndItsVersionNumber) {
  DomainStore domains("");
  Add(domains, "NN", 1, "first");
  Add(domains, "NN", 1, "second");
  EXPECT_EQ(domains.Remove("NN"), 2);
  EXPECT_EQ(domains.Remove("NN"), 0);
  EXPECT_FALSE(domains.Find("NN", 2));
  EXPECT_EQ(Add(domains, "NN", 2, "other").value_or(DomainKey{}).version, 3);
  EXPECT_EQ(domains.Remove("NN"), 1);
  EXPECT_EQ(domains.History("NN", 1).last.value_or(DomainRow{}).master, "master of second");
}

TEST_F(StoreTest, AddsNoDomainOnAHistoryThatIsOutOfDate) {
  DomainStore domains(path);
  const DomainHistory empty = domains.History("NN", 1);
  Add(domains, "UNRELATED", 2, "s");
  EXPECT_TRUE(domains.Add("NN", 1, "m", "s", empty));
  EXPECT_FALSE(domains.Add("NN", 3, "m", "s", empty));
  EXPECT_FALSE(domains.Add("RIVAL", 1, "m", "s", empty));
  EXPECT_EQ(domains.List().size(), 2);
}

TEST_F(StoreTest, WritesNoDomainToAFileThatWasDeletedOrUpgraded) {
  DomainStore domains(path);
  Add(domains, "NN", 1, "first");
  fs::remove_all(folder);
  EXPECT_THAT([&] { Add(domains, "NN", 1, "lost"); }, Fails(ErrorCode::kUnavailable, "deleted"));
  EXPECT_EQ(Add(domains, "NN", 1, "anew").value_or(DomainKey{}).version, 1);
  Connect().Execute("PRAGMA user_version = 3");
  EXPECT_THAT([&] { domains.Remove("NN"); }, Fails(ErrorCode::kUnavailable, "format 3"));
}

TEST_F(StoreTest, ADamagedValueIsAbsent) {
  Store store(path);
  store.Put("plan", "k", "", "value");
  Connect().Execute("UPDATE entries SET value = ?", {Blob{"valve"}});
  EXPECT_EQ(store.Get("plan", "k"), std::nullopt);
}

TEST_F(StoreTest, DropsWhatWasUsedLongestAgo) {
  Store store(path, {.most_entries = 2});
  store.Put("plan", "a", "", "v");
  store.Put("plan", "b", "", "v");
  Connect().Execute("UPDATE entries SET last_used = 0");
  ASSERT_TRUE(store.Get("plan", "a"));
  store.Put("plan", "c", "", "v");
  EXPECT_TRUE(store.Get("plan", "a"));
  EXPECT_FALSE(store.Get("plan", "b"));
}

TEST_F(StoreTest, ReadsPastAWriterAndRecoversFromOne) {
  Store store(path, {.busy_timeout = std::chrono::milliseconds(10)});
  store.Put("plan", "a", "", "v");
  Database other = Connect();
  other.Execute("BEGIN IMMEDIATE");
  EXPECT_EQ(store.Get("plan", "a"), "v");
  EXPECT_THAT([&] { store.Put("plan", "b", "", "v"); }, Fails(ErrorCode::kUnavailable, "locked"));
  other.Execute("COMMIT");
  store.Put("plan", "b", "", "v");
  EXPECT_EQ(store.List().size(), 2);
}

TEST_F(StoreTest, ProcessesCreateAndFillOneStoreTogether) {
  const auto fill = [&] {
    try {
      Store store(path, {.busy_timeout = std::chrono::seconds(60)});
      for (int i = 0; i < 25; ++i) store.Put(std::to_string(getpid()), std::to_string(i), "", "v");
      return 0;
    } catch (const Error& error) {
      std::cerr << error.what() << '\n';
      return 1;
    }
  };
  std::vector<pid_t> children(6);
  for (pid_t& child : children) {
    child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) _exit(fill());
  }
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  EXPECT_EQ(Store(path).List().size(), 6 * 25);
}

}  // namespace
}  // namespace einloom
