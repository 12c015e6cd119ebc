// What a run can be asked to show of itself: a stage of its lowering, and the time of each step.
#ifndef ENGINE_EXEC_PROFILE_H_
#define ENGINE_EXEC_PROFILE_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace einloom {

enum class DumpStage : uint8_t { kNone, kPrimitives, kGroups, kProgram, kIr, kAssembly };

// A node of a model, which primitives and steps are made for.
struct Site {
  std::string name;
  std::string op_type;
  std::string description;  // For errors.
};

// One node, or the nodes that were fused into one kernel.
struct ProfileEntry {
  std::vector<std::string> nodes;  // A node with no name goes by its first output.
  std::vector<std::string> operators;
  double seconds = 0;
};

// Times what happens until the end of its scope, if there is a profile.
class Stopwatch {
 public:
  Stopwatch(std::vector<ProfileEntry>* profile, std::span<const std::shared_ptr<const Site>> sites)
      : profile_(profile) {
    if (profile == nullptr) return;
    entry_ = profile->size();
    ProfileEntry& entry = profile->emplace_back();
    for (const auto& site : sites) {
      entry.nodes.push_back(site->name);
      entry.operators.push_back(site->op_type);
    }
    start_ = std::chrono::steady_clock::now();
  }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() {
    if (profile_ == nullptr) return;
    (*profile_)[entry_].seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::vector<ProfileEntry>* profile_;
  size_t entry_ = 0;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace einloom

#endif  // ENGINE_EXEC_PROFILE_H_
