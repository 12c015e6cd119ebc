// What compiled code needs from the process that runs it: memory, threads, and being told to stop.
// No exception crosses that code. It returns a status, and the Error is thrown afterwards.
#ifndef ENGINE_VALUE_TASK_H_
#define ENGINE_VALUE_TASK_H_

#include <cstdint>
#include <span>

#include "engine/value/context.h"
#include "engine/value/semantics.h"

namespace einloom::value::internal {

// A status above 0 is a failed check: the number of its complaint, plus 1.
inline constexpr int32_t kStatusDone = 0;
inline constexpr int32_t kStatusStopped = -1;  // Cancelled, or out of memory.

struct RunState;

// The state of one thread in a run. Generated code reads and writes the first four members.
struct Task {
  int64_t fuel;   // The work left until the next poll.
  int64_t depth;  // Of calls.
  int64_t shown;  // By the check that failed.
  void* const* globals;
  RunState* run;
};

using Entry = int32_t (*)(Task* task, void* const* addresses);
using Chunk = int32_t (*)(Task* task, void* captures, uint64_t first, uint64_t end);

// A function that generated code calls by this name.
struct Hook {
  const char* name;
  void* address;
};
inline constexpr const char* kPollHook = "einloom_poll";          // status(task)
inline constexpr const char* kAllocateHook = "einloom_allocate";  // pointer or null (task, bytes)
inline constexpr const char* kReleaseHook = "einloom_release";    // void(pointer or null)
// The same two for an array whose size only running tells, which no workspace has planned for.
inline constexpr const char* kAllocateOpenHook = "einloom_allocate_open";
inline constexpr const char* kReleaseOpenHook = "einloom_release_open";
inline constexpr const char* kParallelHook =
    "einloom_parallel";  // status(task, chunk, captures, count)
std::span<const Hook> Hooks();

void RunEntry(Entry entry, void* const* addresses, void* const* globals,
              std::span<const Complaint> complaints, const RunOptions& limits);

}  // namespace einloom::value::internal

#endif  // ENGINE_VALUE_TASK_H_
