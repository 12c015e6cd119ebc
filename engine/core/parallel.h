// Threads. All requests share one pool of workers, but each runs in an arena of its own, so that a
// short request never queues behind the tasks of a long one.
#ifndef ENGINE_CORE_PARALLEL_H_
#define ENGINE_CORE_PARALLEL_H_

#include <cstdint>
#include <functional>
#include <memory>

namespace einloom {

// The threads of one request. It takes an arena only when it first has work for two threads.
// One thread starts loops on it; their bodies may start more.
class Workers {
 public:
  explicit Workers(int threads);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  int threads() const { return threads_; }

  // Calls `body` once for each task in [0, count), in no fixed order, and waits for all. Tasks are
  // handed out one at a time. `slot` is below threads(), and no two calls of this loop that run at
  // once have the same, so it can index scratch memory. After a call throws, no new task starts
  // and the exception is rethrown here.
  void ParallelFor(int64_t count, const std::function<void(int64_t task, int slot)>& body);

 private:
  struct Arena;

  int threads_;
  std::unique_ptr<Arena> arena_;
};

}  // namespace einloom

#endif  // ENGINE_CORE_PARALLEL_H_
