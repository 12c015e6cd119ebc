// The cores that a call may use. An affinity belongs to one thread and may change at any time, so
// it is asked for when it is needed, and never taken for a fact about the machine.
#ifndef ENGINE_CORE_AFFINITY_H_
#define ENGINE_CORE_AFFINITY_H_

#include <sched.h>

#include "base/export.h"

namespace einloom {

// Those of the calling thread. If OpenMP has bound it to one of its places, then all the places:
// that binding is the first thread's share of a team, and no limit on the program.
// Empty if the system has too many cores to say.
cpu_set_t CpusOfCaller();

// How many threads can run at once on `cpus`, within the quota of CPU time.
int CoresAmong(const cpu_set_t& cpus);

EINLOOM_EXPORT int CoresOfCaller();

// The most that any caller can have.
EINLOOM_EXPORT int CoresOfMachine();

// Those of the calling thread and of the main thread together.
int CoresOfProcess();

// Gives the later requests of every engine `most` threads, or one for each core of the calling and
// the main thread if those are fewer, in place of what the engine was opened with. Returns how
// many.
EINLOOM_EXPORT int SetThreads(int most);

// While it lives, the requests of the calling thread alone get what SetThreads(most) would give.
class EINLOOM_EXPORT ThreadsScope {
 public:
  explicit ThreadsScope(int most);
  ThreadsScope(const ThreadsScope&) = delete;
  ThreadsScope& operator=(const ThreadsScope&) = delete;
  ~ThreadsScope();

 private:
  int outer_;
};

// That of the caller's ThreadsScope, or what SetThreads last returned, or else `own`.
int ThreadsOr(int own);

}  // namespace einloom

#endif  // ENGINE_CORE_AFFINITY_H_
