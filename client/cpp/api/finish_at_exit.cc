#include "client/cpp/api/finish_at_exit.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <mutex>
#include <vector>

#include "base/fork.h"

namespace einloom {
namespace {

struct Engines {
  std::mutex mutex;  // Guards `all`. It is held only under a DelayFork.
  std::vector<std::weak_ptr<Engine>> all;
};

Engines& LiveEngines() {
  static auto* const engines = new Engines;  // Never destroyed: a static's destructor may use it.
  return *engines;
}

std::vector<std::weak_ptr<Engine>> ListEngines() {
  const DelayFork delay;
  const std::lock_guard lock(LiveEngines().mutex);
  return LiveEngines().all;
}

struct Finisher {
  ~Finisher() {
    for (const std::weak_ptr<Engine>& each : ListEngines()) {
      if (const std::shared_ptr<Engine> engine = each.lock()) engine->FinishBackgroundWork();
    }
  }
};

// atexit would be too late for the statics that are made after it is called. The objects of the
// exiting thread are destroyed before every static.
[[gnu::constructor]] void WatchMainThread() {
  if (syscall(SYS_gettid) != getpid()) return;
  thread_local const Finisher finisher;
}

}  // namespace

void FinishAtExit(const std::shared_ptr<Engine>& engine) {
  const DelayFork delay;
  Engines& engines = LiveEngines();
  const std::lock_guard lock(engines.mutex);
  std::erase_if(engines.all, [](const std::weak_ptr<Engine>& each) { return each.expired(); });
  engines.all.push_back(engine);
}

}  // namespace einloom
