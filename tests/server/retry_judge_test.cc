#include "server/retry_judge.h"

#include <gtest/gtest.h>

#include <functional>
#include <string>

namespace einloom {
namespace {

class RetryJudgeTest : public testing::Test {
 protected:
  // Of the error that `work` throws, once a caller has added to its message.
  Obstacle ObstacleOf(const std::function<void()>& work) {
    const RetryJudge judge(budget_, [this] { return look_(); });
    try {
      work();
    } catch (const Error& error) {
      return judge.ObstacleOf(Error(error.code(), std::string("node 3: ") + error.what()));
    }
    ADD_FAILURE() << "nothing was refused";
    return Obstacle::kNone;
  }

  MemoryBudget budget_{100};
  Reservation others_ = budget_.Reserve(30, "other work");
  std::function<Surroundings()> look_ = [] { return Surroundings{.has_company = true}; };
};

TEST_F(RetryJudgeTest, CountsWhatTheWorkHoldsButNotWhatItHasFreed) {
  const auto take = [&](int64_t bytes) {
    budget_.Reserve(70, "what is freed");
    const Reservation held = budget_.Reserve(40, "what is held");
    budget_.Reserve(bytes, "the rest");
  };
  EXPECT_EQ(ObstacleOf([&] { take(60); }), Obstacle::kMemoryInUse);
  EXPECT_EQ(ObstacleOf([&] { take(61); }), Obstacle::kNone);
  EXPECT_EQ(budget_.used(), 30);
}

TEST_F(RetryJudgeTest, SeesNoHopeForWorkThatIsAlone) {
  look_ = [] { return Surroundings{}; };
  EXPECT_EQ(ObstacleOf([&] { budget_.Reserve(80, "it"); }), Obstacle::kNone);
}

TEST_F(RetryJudgeTest, NoticesMemoryThatWasFreedJustAfterTheRefusal) {
  look_ = [&] {
    others_ = {};
    return Surroundings{};
  };
  EXPECT_EQ(ObstacleOf([&] { budget_.Reserve(80, "it"); }), Obstacle::kMemoryInUse);
}

TEST_F(RetryJudgeTest, IgnoresARefusalThatTheWorkGotOver) {
  const auto work = [&] {
    EXPECT_THROW(budget_.Reserve(80, "a luxury"), Error);
    throw Error(ErrorCode::kResourceExhausted, "there are too many nodes");
  };
  EXPECT_EQ(ObstacleOf(work), Obstacle::kNone);
}

TEST_F(RetryJudgeTest, BlamesOthersForTheSystemsMemoryOnlyIfThereAreAny) {
  const auto work = [] { ThrowShortage(Lack::kSystemMemory, "the system has none"); };
  EXPECT_EQ(ObstacleOf(work), Obstacle::kMemoryInUse);
  look_ = [] { return Surroundings{}; };
  EXPECT_EQ(ObstacleOf(work), Obstacle::kNone);
}

}  // namespace
}  // namespace einloom
