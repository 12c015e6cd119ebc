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
#include <thread>
#include <utility>
#include <vector>

#include "engine/core/affinity.h"
#include "engine/core/float_mode.h"
#include "engine/core/openmp_team.h"
#include "engine/core/shortage.h"

namespace einloom {
namespace {

// TBB sizes its pool once, by the affinity that the main thread has then. That is too few if the
// thread is pinned for now, and too many under a quota of CPU time, when many arenas at once would
// draw a worker for each of the host's cores. The limit holds for the whole process, so it is set
// only if TBB's own is wrong. The last is never destroyed, since TBB may have shut down by then.
// The caller holds the mutex of the idle arenas.
void SizePoolFor(int threads) {
  static int size = 0;
  static const tbb::global_control* limit = nullptr;
  if (threads <= size) return;
  size = std::max(threads, CoresOfProcess());
  // Of two limits the lower holds, so the old one must go.
  delete std::exchange(
      limit, size == tbb::info::default_concurrency()
                 ? nullptr
                 : new tbb::global_control(tbb::global_control::max_allowed_parallelism, size));
}

// TBB's workers don't exist in a forked child, and any of them may have held one of its locks.
std::atomic<bool> uses_tbb = false;
bool bypasses_tbb = false;
[[maybe_unused]] const int kRegistered =
    pthread_atfork(nullptr, nullptr, [] { bypasses_tbb = uses_tbb; });

// Workers outlive calls, and each caller has cores of its own.
void MoveTo(const cpu_set_t& allowed) {
  thread_local cpu_set_t current{};
  if (CPU_COUNT(&allowed) == 0 || CPU_EQUAL(&current, &allowed)) return;
  sched_setaffinity(0, sizeof(allowed), &allowed);
  current = allowed;
}

// A new thread starts in the floating-point mode of the one that made it.
void RunOnNewThreads(int slots, const std::function<void(int)>& drain) {
  thread_local bool is_nested = false;
  if (is_nested) return drain(0);
  const cpu_set_t allowed = CpusOfCaller();
  slots = std::min(slots, CoresAmong(allowed));
  const auto run = [&](int slot) {
    is_nested = true;
    if (slot != 0) MoveTo(allowed);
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

struct alignas(64) Share {
  std::atomic<int64_t> next = 0;
  int64_t end = 0;
};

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
    Idle& idle = IdleArenas();
    const std::lock_guard lock(idle.mutex);
    for (size_t i = idle.arenas.size(); i-- > 0;) {
      if (idle.arenas[i]->threads != threads) continue;
      std::unique_ptr<Arena> taken = std::move(idle.arenas[i]);
      idle.arenas.erase(idle.arenas.begin() + static_cast<ptrdiff_t>(i));
      return taken;
    }
    SizePoolFor(threads);
    return std::make_unique<Arena>(threads);
  }

  int threads;
  tbb::task_arena arena;
  std::thread::id caller;
  cpu_set_t allowed{};  // As CpusOfCaller gives them.
};

Workers::Workers(int threads) : threads_(std::max(threads, 1)) {}

Workers::~Workers() {
  if (!arena_) return;
  Arena::Idle& idle = Arena::IdleArenas();
  const std::lock_guard lock(idle.mutex);
  idle.arenas.push_back(std::move(arena_));
}

void Workers::ParallelFor(int64_t count, const std::function<void(int64_t, int)>& body) {
  const int slots = static_cast<int>(std::min<int64_t>(threads_, count));
  if (slots <= 1) {
    for (int64_t task = 0; task < count; ++task) body(task, 0);
    return;
  }
  // Each slot starts on its own run of the tasks, so that a loop that comes again finds its data in
  // the same core's caches. Then it helps with the others' runs.
  std::vector<Share> shares(slots);
  for (int slot = 0; slot < slots; ++slot) {
    shares[slot].next = slot > 0 ? shares[slot - 1].end : 0;
    shares[slot].end = shares[slot].next + (count + slot) / slots;
  }
  const auto drain = [&](int slot) {
    try {
      for (int i = 0; i < slots; ++i) {
        auto& [next, end] = shares[(slot + i) % slots];
        for (int64_t task = 0; next < end && (task = next++) < end;) body(task, slot);
      }
    } catch (...) {
      for (auto& [next, end] : shares) next = end;
      throw;
    }
  };
  if (bypasses_tbb) return RunOnNewThreads(slots, drain);
  if (HasOpenMpTeam()) return RunOnOpenMpTeam(slots, drain);
  if (!arena_) {
    const cpu_set_t allowed = CpusOfCaller();
    // TBB prints a warning when an arena asks for more workers than its pool has.
    arena_ = Arena::Take(std::min(threads_, CoresAmong(allowed)));
    arena_->caller = std::this_thread::get_id();
    arena_->allowed = allowed;
  }
  if (arena_->threads == 1) return drain(0);
  // An arena would impose the mode in which it was first used, even on the thread that enters it.
  const femode_t mode = CurrentFloatMode();
  const ShortageWatch* const watch = CurrentShortageWatch();
  const auto run = [&](int slot) {
    if (std::this_thread::get_id() != arena_->caller) MoveTo(arena_->allowed);
    const FloatModeScope callers_mode(mode);
    const ShortageScope callers_watch(watch);
    drain(slot);
  };
  arena_->arena.execute([&] {
    // Isolated, so that a failure in one loop can't silently skip the tasks of a nested one.
    tbb::task_group_context context(tbb::task_group_context::isolated);
    tbb::parallel_for(0, std::min(slots, arena_->threads), run, tbb::simple_partitioner(), context);
  });
}

}  // namespace einloom
