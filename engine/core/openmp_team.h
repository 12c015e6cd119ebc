// Runs loops on the threads of a host's OpenMP runtime, to which we are not linked. Those threads
// spin for milliseconds after each of the host's loops, so workers of our own would have to fight
// them for the cores.
#ifndef ENGINE_CORE_OPENMP_TEAM_H_
#define ENGINE_CORE_OPENMP_TEAM_H_

#include <functional>

#include "base/export.h"

namespace einloom {

// GOMP_parallel, which GNU's, LLVM's and Intel's runtimes all have.
using OpenMpParallel = void (*)(void (*body)(void*), void* data, unsigned threads, unsigned flags);

// While it lives, the loops that this thread starts go to that runtime, unless it is null.
class EINLOOM_EXPORT OpenMpScope {
 public:
  explicit OpenMpScope(OpenMpParallel parallel);
  OpenMpScope(const OpenMpScope&) = delete;
  OpenMpScope& operator=(const OpenMpScope&) = delete;
  ~OpenMpScope();

 private:
  OpenMpParallel outer_;
};

// Whether this thread is in such a scope, or is working for one.
bool HasOpenMpTeam();

// Calls `drain` at once with distinct slots below `slots`, of which the caller has 0. The team may
// be smaller, so any one call must be able to do all the work. Rethrows what one of them throws.
void RunOnOpenMpTeam(int slots, const std::function<void(int slot)>& drain);

}  // namespace einloom

#endif  // ENGINE_CORE_OPENMP_TEAM_H_
