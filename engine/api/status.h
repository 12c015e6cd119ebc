// What an engine and a daemon tell of themselves, as plain data.
#ifndef ENGINE_API_STATUS_H_
#define ENGINE_API_STATUS_H_

#include <cstdint>
#include <string>

namespace einloom {

struct ServiceStatus {
  std::string version;
  std::string isa;  // As EngineOptions::max_isa names it.
  int threads = 0;
  int64_t memory_used_bytes = 0;
  int64_t memory_budget_bytes = 0;
  int64_t queued = 0;  // The requests that wait for memory.
  // These three count from the start.
  int64_t plans_made = 0;
  int64_t kernels_compiled = 0;
  int64_t kernels_loaded = 0;  // From the store.
  // What is held in memory.
  int64_t plans_cached = 0;
  int64_t code_bytes = 0;
  int64_t store_bytes = 0;  // Of its files.

  // Of a daemon. In an embedded engine they are 0.
  double uptime_seconds = 0;
  int64_t calls = 0;  // In progress, the queued ones too.
  int64_t handles = 0;
  int64_t handle_bytes = 0;
};

}  // namespace einloom

#endif  // ENGINE_API_STATUS_H_
