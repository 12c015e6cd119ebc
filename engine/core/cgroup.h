// Reads the limits that Linux's control groups, of version 1 or 2, set on this process. A container
// sees all the host's cores and memory, and is throttled or killed if it goes by those.
#ifndef ENGINE_CORE_CGROUP_H_
#define ENGINE_CORE_CGROUP_H_

#include <cstdint>
#include <optional>
#include <string>

namespace einloom {

// Each is the least that the process's group, or any visible group above it, allows.
struct CgroupLimits {
  std::optional<int64_t> cores;  // The quota of CPU time, rounded up.
  std::optional<int64_t> memory_bytes;
};

// `root` is put before every path. A file that is missing or makes no sense sets no limit.
CgroupLimits ReadCgroupLimits(const std::string& root = "");

}  // namespace einloom

#endif  // ENGINE_CORE_CGROUP_H_
