#include "server/handle_table.h"

#include <optional>

#include "tests/engine/core/error_matcher.h"

namespace einloom {
namespace {

using std::chrono::seconds;

class HandleTableTest : public testing::Test {
 protected:
  std::string Add(int64_t bytes = 1000) {
    return table.Add(AllocateTensor(DType::kUint8, {bytes}, &budget));
  }

  MemoryBudget budget{100'000};
  HandleTable::Clock::time_point now;
  HandleTable table{budget, {seconds(10)}, [this] { return now; }};
};

TEST_F(HandleTableTest, GivesEachTensorItsOwn128BitName) {
  const std::string first = Add(1);
  const std::string second = Add(2);
  EXPECT_THAT(first, testing::MatchesRegex("[0-9a-f]{32}"));
  EXPECT_EQ(table.Find(first).shape, Shape{1});
  EXPECT_EQ(table.Find(second).shape, Shape{2});
}

TEST_F(HandleTableTest, NeverEvictsWhatIsInUse) {
  HandleTable small(budget, {.ttl = seconds(10), .count = 2});
  const auto add = [&] { return small.Add(AllocateTensor(DType::kUint8, {10}, &budget)); };
  const std::string used = add();
  const Tensor use = small.Find(used);
  const std::string idle = add();
  add();
  EXPECT_EQ(small.Find(used).data, use.data);
  EXPECT_THAT([&] { small.Find(idle); }, Fails(ErrorCode::kNotFound, "made room"));
  EXPECT_EQ(small.count(), 2);
  EXPECT_EQ(small.bytes(), 20);
}

TEST_F(HandleTableTest, ExpiresOnlyAfterAWholeTtlWithoutUse) {
  const std::string handle = Add();
  for (int use = 0; use < 3; ++use) {
    now += seconds(9);
    table.Sweep();
    table.Find(handle);
  }
  now += seconds(10);
  EXPECT_THAT([&] { table.Find(handle); }, Fails(ErrorCode::kNotFound, "10 s"));
  table.Sweep();
  EXPECT_EQ(budget.used(), 0);
}

TEST_F(HandleTableTest, CountsTheTtlFromTheEndOfALongUse) {
  const std::string handle = Add();
  std::optional<Tensor> in_use = table.Find(handle);
  now += seconds(100);
  table.Sweep();
  in_use.reset();
  now += seconds(9);
  EXPECT_TRUE(table.Release(handle));
}

TEST_F(HandleTableTest, KeepsAReleasedTensorUntilItsUseEnds) {
  const std::string handle = Add();
  std::optional<Tensor> in_use = table.Find(handle);
  EXPECT_TRUE(table.Release(handle));
  EXPECT_FALSE(table.Release(handle));
  EXPECT_THAT([&] { table.Find(handle); }, Fails(ErrorCode::kNotFound));
  EXPECT_GE(budget.used(), 1000);
  in_use.reset();
  EXPECT_EQ(budget.used(), 0);
}

TEST_F(HandleTableTest, EvenEmptyTensorsFillTheBudget) {
  const auto add_many = [&] {
    for (int i = 0; i < 10'000; ++i) Add(0);
  };
  EXPECT_THAT(add_many, Fails(ErrorCode::kResourceExhausted, "a handle"));
}

}  // namespace
}  // namespace einloom
