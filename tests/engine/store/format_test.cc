// Opens a store of each format. formats/N.sql is a dump of one, with the bytes and the checksums
// that were written at the time, so nothing here depends on how today's code writes.
#include "engine/store/format.h"

#include <gmock/gmock.h>

#include <vector>

#include "engine/registry/registry.h"
#include "engine/store/store.h"
#include "tests/engine/core/error_matcher.h"
#include "tests/engine/store/store_fixture.h"

namespace einloom {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

class FormatTest : public StoreFixture {
 protected:
  void WriteFormat(int64_t format) {
    path = folder / (std::to_string(format) + ".db");
    std::ifstream dump(STORE_FORMATS "/" + std::to_string(format) + ".sql");
    ASSERT_TRUE(dump) << "a new format needs a dump of a store that has it";
    WriteFile("");
    Database database = Connect();
    for (std::string line; std::getline(dump, line);) {
      if (!line.starts_with("--")) database.Execute(line);
    }
    ASSERT_EQ(ReadStoreFormat(database), format);
  }

  void ExpectTheEntries() const {
    Store store(path);
    ASSERT_EQ(store.Open(), std::nullopt);
    const std::vector<StoreEntry> entries = store.List();
    ASSERT_THAT(entries,
                ElementsAre(FieldsAre("code", testing::StartsWith("c9ce3a74"), "BODY.TWICE", 664),
                            FieldsAre("plan", "dd273c9d4164fa1c4065301a7c2ab8c1",
                                      "ij,jk,k->i 8x9,9x10,10 float32", 20)));
    EXPECT_EQ(store.Get("code", entries[0].key).value_or("").substr(65, 3), "ELF");
    EXPECT_EQ(store.Get("plan", entries[1].key),
              std::string("\0\0\0\0\1\0\0\0\2\0\0\0\0\0\0\0\1\0\0\0", 20));
  }

  void ExpectTheDomains() const {
    registry::Registry registry(path);
    EXPECT_THAT(registry.List(),
                ElementsAre(FieldsAre("BODY", 3, 1, 1798213609, "Has a rule and a body", 1, false),
                            FieldsAre("NN", 1, 2, 1798213588, "", 2, false)));
    EXPECT_THAT(registry.Get("NN", 1)->master().operators, ElementsAre("A", "B"));
    EXPECT_THAT(registry.Get("NN", 2)->master().operators, ElementsAre("A", "B", "C"));
    EXPECT_NE(registry.Get("NN", 1)->FindOperator("A"), nullptr);
    EXPECT_EQ(registry.Get("NN", 2)->FindOperator("A"), nullptr);
    const DomainRow gone = DomainStore(path).History("GONE", 2).last.value_or(DomainRow{});
    EXPECT_TRUE(gone.removed);
    EXPECT_THAT(gone.master.value_or(""), testing::EndsWith("0 X\n1 Y\n"));
  }
};

TEST_F(FormatTest, FindsAllThatEachFormatHolds) {
  for (int64_t format = 1; format <= kStoreFormat; ++format) {
    SCOPED_TRACE(format);
    ASSERT_NO_FATAL_FAILURE(WriteFormat(format));
    ExpectTheEntries();
    if (format >= 2) ExpectTheDomains();
    Database migrated = Connect();
    EXPECT_EQ(ReadStoreFormat(migrated), kStoreFormat);
    EXPECT_NO_THROW(CheckStoreIntegrity(migrated));
    EXPECT_TRUE(DomainStore(path).Add("NEW", 9, "m", "s", {}));
  }
}

TEST_F(FormatTest, AFailedMigrationLeavesTheOldFormatWhole) {
  WriteFormat(1);
  Connect().Execute("CREATE TABLE domains (in_the_way)");
  EXPECT_THAT([&] { Store(path).List(); }, Fails(ErrorCode::kUnavailable, "already exists"));
  EXPECT_EQ(Connect().Integer("PRAGMA user_version"), 1);
  Connect().Execute("DROP TABLE domains");
  ExpectTheEntries();
}

TEST_F(FormatTest, ARegistryKeepsOnlyAsManyParsedDomainsAsFit) {
  WriteFormat(2);
  for (const int64_t cache_bytes : {1, 1 << 20}) {
    registry::Registry registry(path, cache_bytes);
    const std::weak_ptr<const registry::Domain> first = registry.Get("NN", 1);
    EXPECT_EQ(registry.Get("NN", 2), registry.Get("NN", 2));
    EXPECT_EQ(first.expired(), cache_bytes == 1);
  }
}

}  // namespace
}  // namespace einloom
