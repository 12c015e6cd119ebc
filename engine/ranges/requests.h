// Questions about abstract tensors and about the ranges in a model, and their answers, as plain
// data. The daemon and the client library translate these to and from ranges.proto.
#ifndef ENGINE_RANGES_REQUESTS_H_
#define ENGINE_RANGES_REQUESTS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "engine/graph/graph.h"
#include "engine/model/model_requests.h"

namespace einloom {

inline constexpr int64_t kDefaultMaxBlocks = 4096;
inline constexpr int64_t kMostBlocks = int64_t{1} << 20;  // That a caller may ask for.

// Throws Error (kInvalidArgument) unless a caller may ask for this cap.
inline void CheckMaxBlocks(int64_t max_blocks) {
  if (max_blocks >= 1 && max_blocks <= kMostBlocks) return;
  throw Error(ErrorCode::kInvalidArgument, "the cap on blocks (--max-blocks) is " +
                                               std::to_string(max_blocks) + "; give 1 to " +
                                               std::to_string(kMostBlocks));
}

// An infinite end means that the value may be that infinity. If lo > hi it can only be NaN, or the
// tensor has no elements.
struct ValueRange {
  double lo = 0;
  double hi = 0;
  bool may_be_nan = false;
};

struct BlockTensor {
  std::string name;
  DType dtype = DType::kFloat32;
  Shape shape;
  std::vector<std::vector<int64_t>> splits;  // For each axis, where its blocks start.
  std::vector<ValueRange> blocks;            // Row-major.
};

struct AbstractRequest {
  std::vector<BlockTensor> inputs;
  std::vector<graph::Node> nodes;
  std::vector<std::string> outputs;  // If there are none, those of the last node.
  int64_t max_blocks = kDefaultMaxBlocks;
};

struct AbstractResult {
  std::vector<BlockTensor> outputs;
};

// The finite values from lo to hi.
struct GivenRange {
  std::string name;
  double lo = 0;
  double hi = 0;
};

struct RangesRequest {
  std::vector<GivenRange> inputs;
  // For initializers. `*` in a name stands for any text, and the last that matches counts.
  std::vector<GivenRange> weights;
  std::map<std::string, int64_t> dims;
  std::map<std::string, Shape> shapes;
  std::optional<DType> as;  // float16 or bfloat16.
  bool convert = false;     // Also make the mixed-precision model. It needs `as`.
  // An array for each input: one sample, or several along an extra first axis.
  std::vector<NamedTensor> samples;
  int64_t max_blocks = kDefaultMaxBlocks;
  double search_seconds = 10;  // For witnesses, at most. With 0 there is no search.
};

enum class Verdict : uint8_t { kSafe, kDefect, kUnknown };

struct Finding {
  enum class Status : uint8_t {
    kDefect,    // A run has shown it.
    kSuspect,   // The bounds allow it, and no input was found that does it.
    kTooLoose,  // The bounds overflow from here on. There is at most one of these.
  };
  enum class Reach : uint8_t {
    kMasked,  // It is proved to spoil no output.
    kMayReach,
    kReaches,  // A run has shown a spoilt output.
  };
  struct Link {
    std::string node;  // Empty for an input or a constant.
    std::string op_type;
    std::string tensor;
    ValueRange range;
  };

  Status status = Status::kSuspect;
  std::string node;  // One with no name goes by its first output.
  std::string op_type;
  std::string tensor;
  // "overflow", "division_by_zero", "log_of_zero", "outside_domain", "indeterminate", "nan_given",
  // "infinity_given", "nothing_known" or, if a constant becomes 0 in 16 bits, "guard_vanishes".
  std::string cause;
  std::string reason;       // A sentence for people.
  std::vector<Link> chain;  // It ends with the operand at fault.
  Reach reach = Reach::kMayReach;
};

struct TensorRange {
  std::string name;
  std::string node;  // Empty for an input.
  std::optional<DType> dtype;
  ValueRange range;
  bool constant = false;
  std::optional<ValueRange> seen;  // On the samples, in the model as it was given.
};

// For which the verdict holds.
struct Assumption {
  GivenRange range;
  DType dtype = DType::kFloat32;
  Shape shape;
  bool weight = false;
};

struct RangesReport {
  Verdict verdict = Verdict::kUnknown;
  std::vector<Assumption> assumptions;
  std::vector<Finding> findings;     // Defects first, each kind in the order of running.
  std::vector<TensorRange> tensors;  // The inputs, and then each node's outputs as they are made.
  std::vector<NamedTensor> witness;  // For the first finding, if that is a defect.
  double bounds_seconds = 0;
  double search_seconds = 0;
};

struct KeptNode {
  std::string node;
  std::string op_type;
  std::string reason;
  bool proved = true;  // Otherwise the samples chose it, or no bounds cleared what it feeds.
};

// How far an output of the mixed-precision model is from the original's, on the samples.
struct OutputError {
  std::string name;
  double absolute = 0;  // The greatest. It is infinite if only one of the two is finite.
  double relative = 0;  // To the greatest magnitude of the original's.
};

struct RangesResult {
  RangesReport report;                 // With `as`, of the model with all its nodes in that type.
  std::vector<KeptNode> keep_float32;  // With `as`.
  std::optional<RangesReport> mixed;   // With `convert`: of the model that keeps those.
  std::vector<OutputError> errors;     // With `as` and samples.
};

}  // namespace einloom

#endif  // ENGINE_RANGES_REQUESTS_H_
