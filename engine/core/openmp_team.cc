#include "engine/core/openmp_team.h"

#include <atomic>
#include <exception>
#include <thread>
#include <utility>

#include "engine/core/float_mode.h"

namespace einloom {
namespace {

thread_local OpenMpParallel parallel_of_scope = nullptr;
thread_local bool is_in_team = false;

struct Region {
  int slots;
  const std::function<void(int)>* drain;
  std::thread::id caller = std::this_thread::get_id();
  femode_t mode = CurrentFloatMode();
  std::atomic<int> next_slot = 1;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;  // Written by the thread that set `has_failed`.
};

// No exception may leave a parallel region.
void TakePart(void* data) {
  Region& region = *static_cast<Region*>(data);
  const int slot = std::this_thread::get_id() == region.caller ? 0 : region.next_slot++;
  if (slot >= region.slots) return;
  const FloatModeScope callers_mode(region.mode);
  is_in_team = true;
  try {
    (*region.drain)(slot);
  } catch (...) {
    if (!region.has_failed.exchange(true)) region.failure = std::current_exception();
  }
  is_in_team = false;
}

}  // namespace

OpenMpScope::OpenMpScope(OpenMpParallel parallel)
    : outer_(std::exchange(parallel_of_scope, parallel)) {}

OpenMpScope::~OpenMpScope() { parallel_of_scope = outer_; }

bool HasOpenMpTeam() { return parallel_of_scope != nullptr || is_in_team; }

void RunOnOpenMpTeam(int slots, const std::function<void(int)>& drain) {
  if (is_in_team) return drain(0);
  Region region{slots, &drain};
  // 0 asks for the host's usual team. For a smaller one, GNU's runtime would end the other threads.
  parallel_of_scope(TakePart, &region, 0, 0);
  if (region.failure) std::rethrow_exception(region.failure);
}

}  // namespace einloom
