// Memory, threads and cancellation.
#include <gmock/gmock.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <thread>
#include <vector>

#include "base/cancellation.h"
#include "engine/core/affinity.h"
#include "engine/core/cgroup.h"
#include "engine/core/float_mode.h"
#include "engine/core/memory_budget.h"
#include "engine/core/memory_pool.h"
#include "engine/core/parallel.h"
#include "engine/core/shortage.h"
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

TEST(ShortageTest, EveryThreadOfALoopReportsToItsCallersWatch) {
  constexpr int kTasks = 64;
  MemoryBudget budget(100);
  std::atomic<int> reports = 0;
  const ShortageWatch watch{.on_shortage = [&](const Shortage& /*shortage*/) { ++reports; }};
  const ShortageScope scope(&watch);
  Workers(4).ParallelFor(kTasks, [&](int64_t /*task*/, int /*slot*/) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));  // Lets the others join in.
    EXPECT_THAT([&] { budget.Reserve(101, "it"); }, Fails(ErrorCode::kResourceExhausted));
  });
  EXPECT_EQ(reports, kTasks);
}

CgroupLimits LimitsAmong(const std::map<std::string, std::string>& files) {
  std::string root = testing::TempDir() + "cgroup-XXXXXX";
  EXPECT_NE(mkdtemp(root.data()), nullptr);
  for (const auto& [name, text] : files) {
    const std::filesystem::path path = root + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
  }
  const CgroupLimits limits = ReadCgroupLimits(root);
  std::filesystem::remove_all(root);
  return limits;
}

TEST(CgroupTest, TakesTheLeastOfAllAncestorsAndRoundsTheQuotaUp) {
  EXPECT_THAT(
      LimitsAmong({{"/proc/self/cgroup", "0::/pod/a:b/c\n"},
                   {"/proc/self/mountinfo", "9 8 0:1 / /c\\040g rw shared:4 - cgroup2 none rw\n"},
                   {"/c g/pod/cpu.max", "250000 100000\n"},
                   {"/c g/pod/memory.max", "3000\n"},
                   {"/c g/pod/a:b/cpu.max", "800000 100000\n"},
                   {"/c g/pod/a:b/memory.high", "2000\n"},
                   {"/c g/pod/a:b/c/cpu.max", "max 100000\n"},
                   {"/c g/pod/a:b/c/memory.max", "max\n"},
                   {"/c g/other/memory.max", "1\n"}}),
      testing::FieldsAre(3, 2000));
}

TEST(CgroupTest, ReadsVersion1WhereOnlyTheContainersGroupIsMounted) {
  EXPECT_THAT(LimitsAmong({{"/proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/d/1\n1:memory:/d/1/x"},
                           {"/proc/self/mountinfo",
                            "9 8 0:1 /d/1 /cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
                            "7 8 0:2 /d/1 /memory rw - cgroup cgroup rw,memory\n"},
                           {"/cpu/cpu.cfs_quota_us", "50000\n"},
                           {"/cpu/cpu.cfs_period_us", "100000\n"},
                           {"/memory/memory.limit_in_bytes", "9223372036854771712\n"},
                           {"/memory/x/memory.limit_in_bytes", "4096\n"}}),
              testing::FieldsAre(1, 4096));
}

TEST(CgroupTest, FindsNoLimitInFilesThatAreMissingUnlimitedOrDamaged) {
  const auto none = testing::FieldsAre(std::nullopt, std::nullopt);
  EXPECT_THAT(LimitsAmong({}), none);
  EXPECT_THAT(LimitsAmong({{"/proc/self/cgroup", "1:cpu,memory:/\n"},
                           {"/proc/self/mountinfo", "-\n\n9 8 0:1 / /g rw - cgroup x cpu,memory\n"},
                           {"/g/cpu.cfs_quota_us", "-1\n"},
                           {"/g/cpu.cfs_period_us", "100000\n"},
                           {"/g/memory.limit_in_bytes", "99999999999999999999999\n"}}),
              none);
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
  EXPECT_EQ(PooledBytes(), 1 << 20);
}

TEST(MemoryPoolTest, SmallBuffersShareAHugePageAndLeaveLargeBlocksWhole) {
  ReleasePooledMemory();
  const std::byte* const large = PooledBuffer(4 << 20).data();
  const PooledBuffer first(100 << 10);
  EXPECT_EQ(PooledBuffer(600 << 10).data(), first.data() + (100 << 10));
  EXPECT_EQ(PooledBuffer(4 << 20).data(), large);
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
  EXPECT_NE(PooledBuffer(1 << 20).data(), nullptr);
  const PooledBuffer larger(20 << 20);
  EXPECT_EQ(PooledBytes(), 0);
  SetPoolCeiling(INT64_MAX);
}

TEST(MemoryPoolTest, KeepsOnlyTheLastBlockOfABufferThatGrows) {
  ReleasePooledMemory();
  for (const int64_t mib : {4, 8, 12}) EXPECT_NE(PooledBuffer(mib << 20).data(), nullptr);
  EXPECT_EQ(PooledBytes(), 12 << 20);
}

TEST(MemoryPoolTest, MakesRoomForWhatIsMappedElsewhere) {
  ReleasePooledMemory();
  SetPoolCeiling(20 << 20);
  EXPECT_NE(PooledBuffer(12 << 20).data(), nullptr);
  CountBesidePool(4 << 20);
  EXPECT_EQ(PooledBytes(), 12 << 20);
  CountBesidePool(6 << 20);
  EXPECT_EQ(PooledBytes(), 0);
  CountBesidePool(-(10 << 20));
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

TEST(WorkersTest, EachLoopHasItsCallersFloatingPointMode) {
  const int threads = std::min(2, CoresOfCaller());
  for (const int rounding : {FE_UPWARD, FE_TONEAREST, FE_DOWNWARD}) {
    const FloatModeScope restores;
    std::fesetround(rounding);
    std::atomic<int> started = 0;
    Workers(threads).ParallelFor(threads, [&](int64_t, int) {
      EXPECT_EQ(std::fegetround(), rounding);
      // So that no thread takes both tasks.
      for (++started; started < threads;) std::this_thread::yield();
    });
    EXPECT_EQ(std::fegetround(), rounding);
  }
  EXPECT_EQ(std::fegetround(), FE_TONEAREST);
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
