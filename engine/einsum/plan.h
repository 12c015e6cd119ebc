// A plan is the order in which an einsum's operands are contracted, and the labels that are sliced.
// It is all that is stored and published; kernels, strides and buffers belong to the program that
// the runtime makes from it.
#ifndef ENGINE_EINSUM_PLAN_H_
#define ENGINE_EINSUM_PLAN_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace einloom {

// Numbered as opt_einsum does: each step takes the tensors at these positions out of a list that
// starts as the operands, and appends their product.
using Path = std::vector<std::vector<int>>;

// A label whose values are taken `block` at a time. The last block may be shorter.
struct SlicedLabel {
  int label = 0;  // As Expression numbers them.
  int64_t block = 1;

  bool operator==(const SlicedLabel&) const = default;
};

// One slice is one block of each label. Slices are numbered with the last label's block changing
// fastest.
using Slicing = std::vector<SlicedLabel>;

// The same, in the caller's terms.
struct NamedSlice {
  std::string label;  // A character, an integer in decimal, or "...0" for an ellipsis's first axis.
  int64_t block = 1;

  bool operator==(const NamedSlice&) const = default;
};

struct Plan {
  Path path;  // Pairs only, but for a single operand, whose path is {{0}}.
  Slicing sliced;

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
  // Covers operands, intermediates and the result. 0 means the engine's memory budget, though a
  // plan that is only shown may exceed that.
  int64_t memory_limit_bytes = 0;
  // Off leaves each intermediate's labels in order of first use, to show what the pass gains.
  bool optimize_layout = true;
  // The caller's own slicing, which needs a path. Other labels are added if the limit demands.
  std::vector<NamedSlice> sliced;
  uint64_t seed = 0;
  // In place of `search_seconds`: so many trials, which give the same plan for the same seed.
  int64_t search_trials = 0;
  // Positions of operands that stay the same from call to call, whose products count for little.
  std::vector<int> constants;
  bool may_slice = true;  // Off for callers that can use only a path.
  // Set by the engine: what a call holds beyond dense operands and a result of the planned type.
  // Broadcast or narrower operands make it negative.
  double extra_bytes = 0;

  bool operator==(const PlanOptions&) const = default;
};

// For `memory_limit_bytes`: no limit on the plan.
inline constexpr int64_t kNoMemoryLimit = INT64_MAX;

}  // namespace einloom

#endif  // ENGINE_EINSUM_PLAN_H_
