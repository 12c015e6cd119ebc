#include "engine/core/parallel.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <vector>

#include "engine/core/machine.h"

namespace einloom {
namespace {

// TBB knows nothing of a quota of CPU time, so many arenas at once would draw a worker for each of
// the host's cores. The limit holds for the whole process, so it is set only if there is a quota.
// It is never destroyed, since TBB may have shut down by then.
const tbb::global_control* LimitWorkers() {
  const int cores = ThisMachine().cores;
  if (cores >= tbb::info::default_concurrency()) return nullptr;
  return new tbb::global_control(tbb::global_control::max_allowed_parallelism, cores);
}

// TBB's workers don't exist in a forked child, and any of them may have held one of its locks.
std::atomic<bool> uses_tbb = false;
bool bypasses_tbb = false;
[[maybe_unused]] const int kRegistered =
    pthread_atfork(nullptr, nullptr, [] { bypasses_tbb = uses_tbb; });

void RunOnNewThreads(int slots, const std::function<void(int)>& drain) {
  thread_local bool is_nested = false;
  if (is_nested) return drain(0);
  const auto run = [&](int slot) {
    is_nested = true;
    drain(slot);
  };
  std::vector<std::future<void>> threads;
  threads.reserve(slots);
  for (int slot = 1; slot < slots; ++slot)
    threads.push_back(std::async(std::launch::async, run, slot));
  // The caller takes part, since only its thread can notice a signal.
  std::packaged_task<void(int)> own(run);
  threads.push_back(own.get_future());
  own(0);
  is_nested = false;
  for (std::future<void>& thread : threads) thread.get();
}

// Workers outlive calls, and the caller's affinity may have changed since they started.
void MoveTo(const cpu_set_t& allowed) {
  thread_local cpu_set_t current{};
  if (CPU_COUNT(&allowed) == 0 || CPU_EQUAL(&current, &allowed)) return;
  sched_setaffinity(0, sizeof(allowed), &allowed);
  current = allowed;
}

}  // namespace

struct Workers::Arena {
  // Arenas are reused: a new one takes tens of microseconds to make and to draw workers into.
  struct Idle {
    std::mutex mutex;  // Guards `arenas`.
    std::vector<std::unique_ptr<Arena>> arenas;
  };

  explicit Arena(int count) : threads(count), arena(count) {}

  // Never destroyed, since TBB may have shut down by then.
  static Idle& IdleArenas() {
    static Idle* const idle = new Idle;
    return *idle;
  }

  static std::unique_ptr<Arena> Take(int threads) {
    uses_tbb = true;
    [[maybe_unused]] static const tbb::global_control* const limit = LimitWorkers();
    Idle& idle = IdleArenas();
    const std::lock_guard lock(idle.mutex);
    for (size_t i = idle.arenas.size(); i-- > 0;) {
      if (idle.arenas[i]->threads != threads) continue;
      std::unique_ptr<Arena> taken = std::move(idle.arenas[i]);
      idle.arenas.erase(idle.arenas.begin() + static_cast<ptrdiff_t>(i));
      return taken;
    }
    return std::make_unique<Arena>(threads);
  }

  int threads;
  tbb::task_arena arena;
  cpu_set_t allowed{};  // For the caller. Empty if the system has too many cores to say.
};

Workers::Workers(int threads) : threads_(std::max(threads, 1)) {}

Workers::~Workers() {
  if (!arena_) return;
  Arena::Idle& idle = Arena::IdleArenas();
  const std::lock_guard lock(idle.mutex);
  idle.arenas.push_back(std::move(arena_));
}

void Workers::ParallelFor(int64_t count, const std::function<void(int64_t, int)>& body) {
  // TBB has one worker for each core, and prints a warning when an arena asks for more.
  const int concurrency = std::min(threads_, ThisMachine().cores);
  const int slots = static_cast<int>(std::min<int64_t>(concurrency, count));
  if (slots <= 1) {
    for (int64_t task = 0; task < count; ++task) body(task, 0);
    return;
  }
  std::atomic<int64_t> next = 0;
  const auto drain = [&](int slot) {
    try {
      for (int64_t task = next++; task < count; task = next++) body(task, slot);
    } catch (...) {
      next = count;
      throw;
    }
  };
  if (bypasses_tbb) return RunOnNewThreads(slots, drain);
  if (!arena_) {
    arena_ = Arena::Take(concurrency);
    if (sched_getaffinity(0, sizeof(cpu_set_t), &arena_->allowed) != 0) CPU_ZERO(&arena_->allowed);
  }
  const int cores = CPU_COUNT(&arena_->allowed);
  if (cores == 1) return drain(0);
  const auto run = [&](int slot) {
    MoveTo(arena_->allowed);
    drain(slot);
  };
  arena_->arena.execute([&] {
    // Isolated, so that a failure in one loop can't silently skip the tasks of a nested one.
    tbb::task_group_context context(tbb::task_group_context::isolated);
    tbb::parallel_for(0, cores == 0 ? slots : std::min(slots, cores), run,
                      tbb::simple_partitioner(), context);
  });
}

}  // namespace einloom
