// The folder STORE.domains is used wherever it exists, so these tests need no network file system.
// tests/integration/test_network_home.py has those that do.
#include "engine/store/shared_domains.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <vector>

#include "engine/store/domain_store.h"
#include "engine/store/private_file.h"
#include "engine/store/snapshot_folder.h"
#include "tests/engine/core/error_matcher.h"
#include "tests/engine/store/store_fixture.h"

namespace einloom {
namespace {

namespace fs = std::filesystem;

class SharedDomainsTest : public StoreFixture {
 protected:
  void SetUp() override {
    StoreFixture::SetUp();
    shared = path + ".domains";
    CreatePrivateFolders(shared);
  }

  void Register(const std::string& spec) const {
    DomainStore store(path, std::chrono::seconds(60));
    while (!store.Add("D", 1, "master", spec, store.History("D", 1))) {
    }
  }

  std::vector<std::string> Specs() const {
    std::vector<std::string> specs;
    for (const DomainRow& row : DomainStore(path).Records("D").rows) {
      specs.push_back(row.spec.value_or("damaged"));
    }
    return specs;
  }

  std::string Head() const { return ReadHead(shared).value_or(""); }

  void ExpectOnlyTheCurrentSnapshot() const {
    EXPECT_THAT(std::vector<fs::path>(fs::directory_iterator(shared), {}),
                testing::UnorderedElementsAre(shared / "head", SnapshotFile(shared, Head())));
  }

  void ExpectRefused(const std::string& words) const {
    EXPECT_THAT([&] { DomainStore(path).FindDamaged(); }, Fails(ErrorCode::kUnavailable, words));
    EXPECT_THAT([&] { Register("more"); }, Fails(ErrorCode::kUnavailable, words));
  }

  fs::path shared;
};

TEST_F(SharedDomainsTest, ProcessesThatWriteAtOnceLoseNoVersion) {
  constexpr int kEach = 8;
  std::vector<pid_t> children(6);
  for (pid_t& child : children) {
    child = fork();
    ASSERT_GE(child, 0);
    if (child != 0) continue;
    try {
      for (int i = 0; i < kEach; ++i) Register(std::to_string((getpid() * kEach) + i));
    } catch (const Error& error) {
      std::cerr << error.what() << '\n';
      _exit(1);
    }
    _exit(0);
  }
  std::vector<std::string> due;
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    for (int i = 0; i < kEach; ++i) due.push_back(std::to_string((child * kEach) + i));
  }
  EXPECT_THAT(Specs(), testing::UnorderedElementsAreArray(due));
  ExpectOnlyTheCurrentSnapshot();
}

TEST_F(SharedDomainsTest, AWriterThatFellBehindStartsAgain) {
  Register("a");
  SharedDomains slow(path, std::chrono::seconds(60));
  ASSERT_TRUE(slow.InUse());
  std::vector<int64_t> rows_seen;
  slow.Write(/*creates=*/true, [&](Database& draft) {
    rows_seen.push_back(draft.Execute("UPDATE domains SET registered = 7"));
    if (rows_seen.size() > 1) return;
    Register("b");
    Register("c");
  });
  EXPECT_THAT(rows_seen, testing::ElementsAre(1, 3));
  EXPECT_THAT(Specs(), testing::ElementsAre("a", "b", "c"));
  EXPECT_EQ(DomainStore(path).List().at(0).registered, 7);
  ExpectOnlyTheCurrentSnapshot();
}

TEST_F(SharedDomainsTest, NoOldHeadCanBeMoved) {
  Register("a");
  const std::string old = Head();
  Register("b");
  EXPECT_FALSE(MoveHead(shared, old, NewSnapshotName(old)));
  EXPECT_FALSE(MoveHead(shared, std::nullopt, NewSnapshotName(std::nullopt)));
  SweepSnapshots(shared, old);
  EXPECT_THAT(Specs(), testing::ElementsAre("a", "b"));
  ExpectOnlyTheCurrentSnapshot();
}

TEST_F(SharedDomainsTest, ARemovalGivesTheRoomBackAndAFruitlessOneWritesNothing) {
  Register(std::string(500'000, 's'));
  EXPECT_GT(StoreFileBytes(path), 500'000);
  const std::string before = Head();
  EXPECT_EQ(DomainStore(path).Remove("OTHER"), 0);
  EXPECT_EQ(Head(), before);
  EXPECT_EQ(DomainStore(path).Remove("D"), 1);
  EXPECT_LT(StoreFileBytes(path), 50'000);
  EXPECT_EQ(DomainStore(path).History("D", 1).last.value_or(DomainRow{}).master, "master");
}

TEST_F(SharedDomainsTest, AnOpenStoreFollowsItsDomainsIntoTheFolder) {
  fs::remove(shared);
  DomainStore early(path);
  ASSERT_TRUE(early.Add("D", 1, "master", "a", {}));
  Register("b");
  Connect().Execute("UPDATE domains SET spec = x'00' WHERE version = 2");
  CreatePrivateFolders(shared);
  Register("c");
  EXPECT_EQ(early.Read("D", 0).value_or(DomainRow{}).spec, "c");
  EXPECT_THAT(Specs(), testing::ElementsAre("a", "damaged", "c"));
}

TEST_F(SharedDomainsTest, ALostOrDoubledHeadIsDamageAndNotAnEmptyStore) {
  Register("a");
  const std::string head = Head();
  CreatePrivateFile(shared / "head" / NewSnapshotName(head));
  ExpectRefused("must hold one file");
  fs::remove_all(shared / "head");
  ExpectRefused("must hold one file");
  CreatePrivateFile(shared / "head" / head);
  EXPECT_THAT(Specs(), testing::ElementsAre("a"));
}

TEST_F(SharedDomainsTest, RefusesASnapshotThatIsDamagedNewerOrOpenToOthers) {
  Register("a");
  const fs::path file = SnapshotFile(shared, Head());
  for (const fs::path& place : {shared, file}) {
    fs::permissions(place, fs::perms::group_write, fs::perm_options::add);
    ExpectRefused("other users");
    fs::permissions(place, fs::perms::group_write, fs::perm_options::remove);
  }
  Database(file, {}).Execute("PRAGMA user_version = 99");
  ExpectRefused("newer");
  for (const int bytes : {5000, 0}) {
    fs::resize_file(file, bytes);
    ExpectRefused("damaged");
  }
  fs::remove(file);
  ExpectRefused("is gone");
}

}  // namespace
}  // namespace einloom
