// A plan is the order in which an einsum's operands are contracted. It is all that is stored and
// published; kernels, strides and buffers belong to the schedule that the runtime makes from it.
#ifndef ENGINE_EINSUM_PLAN_H_
#define ENGINE_EINSUM_PLAN_H_

#include <cstdint>
#include <optional>
#include <vector>

namespace einloom {

// Numbered as opt_einsum does: each step takes the tensors at these positions out of a list that
// starts as the operands, and appends their product.
using Path = std::vector<std::vector<int>>;

struct Plan {
  Path path;  // Pairs only, but for a single operand, whose path is {{0}}.

  bool operator==(const Plan&) const = default;
};

enum class Objective : uint8_t {
  kTime,   // Estimated from arithmetic and memory traffic.
  kFlops,  // Multiply-adds.
  kSize,   // Peak memory.
};

struct PlanOptions {
  // The caller's own order. A step may have any number of positions; it is split into pairs.
  std::optional<Path> path;
  Objective minimize = Objective::kTime;
  // 0 means an effort that suits the job and gives the same plan each time.
  double search_seconds = 0;
  // Covers operands, intermediates and the result. 0 means the engine's memory budget for a
  // contraction, and no limit for a plan that is only shown.
  int64_t memory_limit_bytes = 0;
  // Off leaves each intermediate's labels in order of first use, to show what the pass gains.
  bool optimize_layout = true;

  bool operator==(const PlanOptions&) const = default;
};

// For `memory_limit_bytes`: no limit on the plan.
inline constexpr int64_t kNoMemoryLimit = INT64_MAX;

}  // namespace einloom

#endif  // ENGINE_EINSUM_PLAN_H_
