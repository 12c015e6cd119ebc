#include "engine/store/store.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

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
    EXPECT_TRUE(ReadFile() == before);
  }
};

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
  Connect().Execute("PRAGMA user_version = 2");
  ExpectRefusedAndUntouched("format 2");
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
