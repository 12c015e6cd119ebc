#include "engine/store/store.h"

#include <gmock/gmock.h>
#include <linux/magic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/store/domain_store.h"
#include "engine/store/private_file.h"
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

TEST_F(StoreTest, ATransactionRollsBackUnlessItIsCommitted) {
  Store(path).Put("plan", "k", "", "v");
  Database database = Connect();
  {
    const Transaction transaction(database);
    database.Execute("DELETE FROM entries");
    database.Execute("PRAGMA user_version = 7");
  }
  EXPECT_EQ(database.Integer("PRAGMA user_version"), 2);
  EXPECT_EQ(database.Execute("DELETE FROM entries"), 1);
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

TEST_F(StoreTest, StaysWithinItsSizeAndKeepsTheNewest) {
  constexpr int64_t kLimit = 256 << 10;
  // Values that share a page, that waste half of one, and that take several.
  for (const size_t size : {1200, 2100, 20'000}) {
    path = folder / std::to_string(size);
    Store store(path, {.most_bytes = kLimit});
    const size_t count = 2 * kLimit / size;
    for (size_t i = 0; i < count; ++i) {
      store.Put("code", std::to_string(i), "", std::string(size, 'v'));
      ASSERT_LT(StoreFileBytes(path), 2 * kLimit);
    }
    store.Put("code", "too large", "", std::string(kLimit + 1, 'v'));
    const std::vector<StoreEntry> kept = store.List();
    EXPECT_GT(kept.size() * size, kLimit / 3);
    EXPECT_LT(kept.size() * size, kLimit);
    for (size_t i = 0; i < kept.size(); ++i) ASSERT_EQ(kept[i].key, std::to_string(count - 1 - i));
  }
}

TEST_F(StoreTest, DomainsAreNotEvictedAndDoNotCrowdOutEntries) {
  DomainStore domains(path);
  const std::string large(100'000, 's');
  Add(domains, "NN", 1, large);
  Store store(path, {.most_bytes = 50'000});
  for (int i = 0; i < 100; ++i) store.Put("code", std::to_string(i), "", std::string(10'000, 'v'));
  EXPECT_THAT(store.List().size(), testing::AllOf(testing::Ge(4), testing::Lt(50)));
  EXPECT_EQ(domains.Read("NN", 1).value_or(DomainRow{}).spec, large);
}

TEST_F(StoreTest, ALowerLimitAndClearingGiveTheDiskBack) {
  for (Store large(path); large.List().size() < 40;) {
    large.Put("code", std::to_string(large.List().size()), "", std::string(50'000, 'v'));
  }
  Store small(path, {.most_bytes = 500'000});
  EXPECT_EQ(small.Open(), std::nullopt);
  EXPECT_LT(StoreFileBytes(path), 600'000);
  EXPECT_TRUE(small.Get("code", "39"));
  small.Clear();
  EXPECT_LT(StoreFileBytes(path), 50'000);
}

TEST_F(StoreTest, AReaderThatNeverEndsCannotMakeTheLogGrowForEver) {
  Store store(path, {.busy_timeout = std::chrono::milliseconds(1), .most_bytes = 100'000});
  const auto write = [&] {
    for (int i = 0; i < 100; ++i) store.Put("code", std::to_string(i), "", std::string(9000, 'v'));
  };
  write();
  Database reader = Connect();
  reader.Execute("BEGIN");
  reader.Execute("SELECT count(*) FROM entries");
  EXPECT_THAT(write, Fails(ErrorCode::kUnavailable, "a reader"));
  EXPECT_LT(reader.LogBytes(), 400'000);
  reader.Execute("COMMIT");
  write();
}

TEST(FileSystemTest, OnlyThoseKnownToBeLocalPass) {
  for (const uint32_t local :
       {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC})
    EXPECT_TRUE(IsLocalFileSystem(local)) << local;
  constexpr int kBeeGfs = 0x19830326;
  constexpr int kCeph = 0x00c36400;
  constexpr int kFuse = 0x65735546;
  constexpr int kLustre = 0x0bd00bd0;
  for (const uint32_t other :
       {NFS_SUPER_MAGIC, V9FS_MAGIC, kFuse, kCeph, OCFS2_SUPER_MAGIC, kBeeGfs, kLustre, 0})
    EXPECT_FALSE(IsLocalFileSystem(other)) << other;
}

TEST_F(StoreTest, OpeningOnlyReportsALock) {
  Store(path).Put("plan", "k", "", "v");
  Database other = Connect();
  other.Execute("BEGIN IMMEDIATE");
  Store store(path, {.busy_timeout = std::chrono::milliseconds(1)});
  EXPECT_THAT(store.Open(), testing::Optional(testing::HasSubstr("locked")));
  EXPECT_EQ(store.Get("plan", "k"), "v");
}

TEST_F(StoreTest, AppliesNoImportOnRecordsThatAreOutOfDate) {
  DomainStore domains(path);
  const DomainChanges changes{.added = {{.key = {"NN", 5, 1}, .master = "m", .spec = "s"}}};
  for (const char* rival : {"NN", "SAME_ID"}) {
    const DomainRecords before = domains.Records("NN");
    Add(domains, rival, 1, "s");
    EXPECT_FALSE(domains.Apply(changes, before));
    const DomainRecords between = domains.Records("NN");
    domains.Remove(rival);
    EXPECT_FALSE(domains.Apply(changes, between));
  }
  EXPECT_TRUE(domains.Apply(changes, domains.Records("NN")));
  EXPECT_EQ(domains.Read("NN", 5).value_or(DomainRow{}).spec, "s");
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
