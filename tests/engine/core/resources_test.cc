// Memory, threads and cancellation.
#include <gmock/gmock.h>

#include <atomic>
#include <cstring>
#include <vector>

#include "engine/core/cancellation.h"
#include "engine/core/memory_budget.h"
#include "engine/core/memory_pool.h"
#include "engine/core/parallel.h"
#include "engine/core/tensor.h"
#include "tests/engine/core/error_matcher.h"

namespace einloom {
namespace {

TEST(MemoryBudgetTest, RefusesWhatDoesNotFitAndTakesBackWhatIsFreed) {
  MemoryBudget budget(100);
  Reservation held = budget.Reserve(60, "the first");
  EXPECT_THAT([&] { budget.Reserve(41, "the second"); },
              Fails(ErrorCode::kResourceExhausted, "the second needs 41 B"));
  EXPECT_THAT([&] { budget.Reserve(INT64_MAX, "all"); }, Fails(ErrorCode::kResourceExhausted));
  held = budget.Reserve(40, "the third");
  EXPECT_EQ(budget.used(), 40);
}

TEST(MemoryBudgetTest, ChargesATensorUntilItsLastCopyGoes) {
  MemoryBudget budget(1000);
  Tensor tensor = AllocateTensor(DType::kFloat64, {10, 10}, &budget);
  Tensor copy = tensor;
  tensor = {};
  EXPECT_EQ(budget.used(), 800);
  copy = {};
  EXPECT_EQ(budget.used(), 0);
}

TEST(MemoryPoolTest, GivesAlignedWritableBytes) {
  for (const int64_t bytes : {0, 1, 65'535, 65'536, 600'000, 3'000'000}) {
    const PooledBuffer buffer(bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % kCacheLineBytes, 0);
    std::memset(buffer.data(), 1, bytes);
  }
  EXPECT_THAT([] { PooledBuffer{INT64_MAX}; }, Fails(ErrorCode::kResourceExhausted));
}

TEST(MemoryPoolTest, ReusesALargeBlock) {
  ReleasePooledMemory();
  const auto address = reinterpret_cast<uintptr_t>(PooledBuffer(4 << 20).data());
  EXPECT_EQ(PooledBytes(), 4 << 20);
  const PooledBuffer again(3 << 20);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(again.data()), address);
  EXPECT_EQ(PooledBytes(), 0);
}

TEST(MemoryPoolTest, SplitsABlockAndJoinsItAgain) {
  ReleasePooledMemory();
  const std::byte* const address = PooledBuffer(16 << 20).data();
  {
    const PooledBuffer first(2 << 20);
    const PooledBuffer second(4 << 20);
    EXPECT_EQ(second.data(), address + (2 << 20));
    EXPECT_EQ(PooledBytes(), 10 << 20);
  }
  EXPECT_EQ(PooledBuffer(16 << 20).data(), address);
}

TEST(MemoryPoolTest, DropsFreeBlocksToStayUnderItsCeiling) {
  ReleasePooledMemory();
  SetPoolCeiling(20 << 20);
  EXPECT_NE(PooledBuffer(12 << 20).data(), nullptr);
  const PooledBuffer larger(14 << 20);
  EXPECT_EQ(PooledBytes(), 0);
  SetPoolCeiling(INT64_MAX);
}

TEST(WorkersTest, RunsEachNestedTaskOnceInASlotOfItsOwn) {
  for (const int threads : {1, 2, 64}) {
    Workers workers(threads);
    std::vector<int> runs(1000);
    std::vector<std::atomic<bool>> busy(threads);
    workers.ParallelFor(100, [&](int64_t outer, int slot) {
      EXPECT_FALSE(busy.at(slot).exchange(true));
      workers.ParallelFor(10, [&](int64_t inner, int) { ++runs[(outer * 10) + inner]; });
      busy[slot] = false;
    });
    EXPECT_THAT(runs, testing::Each(1));
  }
}

TEST(WorkersTest, StopsAtAFailureAndCanBeUsedAgain) {
  Workers workers(2);
  const auto fail_early = [](int64_t task, int) {
    if (task == 3) throw Error(ErrorCode::kCancelled, "stop");
  };
  EXPECT_THAT([&] { workers.ParallelFor(int64_t{1} << 60, fail_early); },
              Fails(ErrorCode::kCancelled, "stop"));
  std::atomic<int64_t> sum = 0;
  workers.ParallelFor(5, [&](int64_t task, int) { sum += task; });
  EXPECT_EQ(sum, 10);
}

TEST(CallContextTest, StopsForADeadlineOrACancel) {
  const auto now = std::chrono::steady_clock::now();
  CallContext context{now + std::chrono::hours(1), [] { return false; }};
  EXPECT_NO_THROW(context.ThrowIfStopped());
  context.is_cancelled = [] { return true; };
  EXPECT_THAT([&] { context.ThrowIfStopped(); }, Fails(ErrorCode::kCancelled));
  context = {now - std::chrono::seconds(1)};
  EXPECT_THAT([&] { context.ThrowIfStopped(); }, Fails(ErrorCode::kDeadlineExceeded));
}

}  // namespace
}  // namespace einloom
