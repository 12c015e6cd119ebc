#include "engine/core/openmp_team.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

#include "base/error.h"
#include "engine/core/affinity.h"
#include "engine/core/parallel.h"

namespace einloom {
namespace {

int regions = 0;

void TeamOfThree(void (*body)(void*), void* data, unsigned /*threads*/, unsigned /*flags*/) {
  ++regions;
  const std::jthread first(body, data);
  const std::jthread second(body, data);
  body(data);
}

TEST(OpenMpTeamTest, RunsEachTaskOfNestedLoopsOnceInOneRegionWhateverTheTeamsSize) {
  const OpenMpScope scope(TeamOfThree);
  for (const int threads : {2, 3, 5}) {
    regions = 0;
    Workers workers(threads);
    std::vector<std::atomic<int>> runs(60);
    workers.ParallelFor(10, [&](int64_t outer, int slot) {
      EXPECT_LT(slot, threads);
      workers.ParallelFor(6, [&](int64_t inner, int /*slot*/) { ++runs[6 * outer + inner]; });
    });
    for (const std::atomic<int>& count : runs) EXPECT_EQ(count, 1);
    EXPECT_EQ(regions, 1);
  }
}

TEST(OpenMpTeamTest, RethrowsAFailureAndEndsWithItsScope) {
  {
    const OpenMpScope scope(TeamOfThree);
    const auto fail = [](int64_t /*task*/, int /*slot*/) { throw Error(ErrorCode::kInternal, ""); };
    EXPECT_THROW(Workers(3).ParallelFor(9, fail), Error);
  }
  EXPECT_FALSE(HasOpenMpTeam());
}

TEST(ThreadsScopeTest, HoldsForItsThreadAlone) {
  const int usual = ThreadsOr(7);
  {
    const ThreadsScope scope(1);
    EXPECT_EQ(ThreadsOr(7), 1);
    std::thread([&] { EXPECT_EQ(ThreadsOr(7), usual); }).join();
  }
  EXPECT_EQ(ThreadsOr(7), usual);
}

}  // namespace
}  // namespace einloom
