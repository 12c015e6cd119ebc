#include "engine/value/task.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <mutex>
#include <new>
#include <optional>

#include "base/refuse.h"
#include "engine/core/machine.h"
#include "engine/core/memory_pool.h"
#include "engine/value/ir/passes.h"

namespace einloom::value::internal {

struct RunState {
  const RunOptions& limits;
  std::optional<Workers> own_workers;  // Made by the outermost ParallelFor.
  std::atomic<bool> stopped = false;
  std::exception_ptr cause;  // Set by the thread that sets `stopped`.
};

namespace {

// It lies in the cache line before the array that it owns.
struct Allocation {
  Reservation reservation;
  PooledBuffer buffer;
};
static_assert(sizeof(Allocation) <= kCacheLineBytes);

int32_t Stop(RunState& run) {
  if (!run.stopped.exchange(true)) run.cause = std::current_exception();
  return kStatusStopped;
}

int32_t Poll(Task* task) noexcept {
  task->fuel = ir::kWorkBetweenPolls;
  RunState& run = *task->run;
  try {
    if (run.limits.call != nullptr) run.limits.call->ThrowIfStopped();
  } catch (...) {
    return Stop(run);
  }
  return run.stopped ? kStatusStopped : kStatusDone;
}

void* AllocateArray(Task* task, int64_t bytes) noexcept {
  try {
    MemoryBudget* budget = task->run->limits.budget;
    Allocation allocation{
        budget != nullptr ? budget->Reserve(bytes, "an array of the kernel") : Reservation(),
        PooledBuffer(bytes + kCacheLineBytes)};
    std::byte* start = allocation.buffer.data();
    new (start) Allocation(std::move(allocation));
    return start + kCacheLineBytes;
  } catch (...) {
    Stop(*task->run);
    return nullptr;
  }
}

void ReleaseArray(std::byte* array) noexcept {
  if (array == nullptr) return;
  auto* header = std::launder(reinterpret_cast<Allocation*>(array - kCacheLineBytes));
  const Allocation allocation = std::move(*header);
  header->~Allocation();
}

// Of several failures it reports the earliest, which is the one that the compute context meets.
int32_t RunInParallel(Task* task, Chunk chunk, void* captures, uint64_t count) noexcept {
  RunState& run = *task->run;
  try {
    if (run.limits.workers == nullptr && !run.own_workers)
      run.own_workers.emplace(ThisMachine().cores);
    Workers& workers = run.limits.workers != nullptr ? *run.limits.workers : *run.own_workers;
    // More chunks than threads even out rounds of unequal cost.
    const uint64_t chunks = std::min<uint64_t>(count, uint64_t{8} * workers.threads());
    std::mutex mutex;  // Guards writes to `failed`, `status` and `task->shown`.
    std::atomic<uint64_t> failed = chunks;
    int32_t status = kStatusDone;
    workers.ParallelFor(static_cast<int64_t>(chunks), [&](int64_t number, int /*slot*/) {
      const auto index = static_cast<uint64_t>(number);
      if (index > failed) return;
      const auto start = [&](uint64_t i) {
        return count / chunks * i + std::min(i, count % chunks);
      };
      Task own{0, task->depth, 0, task->globals, &run};
      const int32_t outcome = chunk(&own, captures, start(index), start(index + 1));
      if (outcome == kStatusDone) return;
      const std::lock_guard lock(mutex);
      if (index > failed) return;
      failed = index;
      status = outcome;
      task->shown = own.shown;
    });
    return status;
  } catch (...) {
    return Stop(run);
  }
}

}  // namespace

std::span<const Hook> Hooks() {
  static const std::array kHooks = {
      Hook{kPollHook, reinterpret_cast<void*>(&Poll)},
      Hook{kAllocateHook, reinterpret_cast<void*>(&AllocateArray)},
      Hook{kReleaseHook, reinterpret_cast<void*>(&ReleaseArray)},
      Hook{kAllocateOpenHook, reinterpret_cast<void*>(&AllocateArray)},
      Hook{kReleaseOpenHook, reinterpret_cast<void*>(&ReleaseArray)},
      Hook{kParallelHook, reinterpret_cast<void*>(&RunInParallel)}};
  return kHooks;
}

void RunEntry(Entry entry, void* const* addresses, void* const* globals,
              std::span<const Complaint> complaints, const RunOptions& limits) {
  if (limits.call != nullptr) limits.call->ThrowIfStopped();
  RunState run{limits};
  Task task{ir::kWorkBetweenPolls, 0, 0, globals, &run};
  const int32_t status = entry(&task, addresses);
  if (status == kStatusStopped) std::rethrow_exception(run.cause);
  if (status != kStatusDone) Refuse("{}", complaints[status - 1].With(task.shown));
}

}  // namespace einloom::value::internal
