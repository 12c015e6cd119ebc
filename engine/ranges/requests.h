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

// Every size from lo to hi.
struct SizeRange {
  int64_t lo = 0;
  int64_t hi = 0;
};

using SizeRanges = std::map<std::string, SizeRange>;

struct RangesRequest {
  // In both lists, `*` in a name stands for any text, and the last that matches counts.
  std::vector<GivenRange> inputs;
  std::vector<GivenRange> weights;  // For initializers.
  std::map<std::string, int64_t> dims;
  SizeRanges dim_ranges;
  std::map<std::string, Shape> shapes;
  std::optional<DType> as;  // float16 or bfloat16.
  bool convert = false;     // Also make the mixed-precision model. It needs `as`.
  // The greatest relative error of an output. By default 0.01 in float16, and 0.05 in bfloat16.
  std::optional<double> tolerance;
  // Patterns of the names or the operators of nodes that are to be in float32, and in 16 bits.
  std::vector<std::string> keep_nodes;
  std::vector<std::string> convert_nodes;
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
  Shape shape;  // A size that has a range is at its greatest.
  bool weight = false;
  // Empty, or for each axis the name of its size if that has a range, and otherwise "".
  std::vector<std::string> dims;
};

struct RangesReport {
  Verdict verdict = Verdict::kUnknown;
  std::vector<Assumption> assumptions;
  std::vector<Finding> findings;     // Defects first, each kind in the order of running.
  std::vector<TensorRange> tensors;  // The inputs, and then each node's outputs as they are made.
  std::vector<NamedTensor> witness;  // For the first finding, if that is a defect.
  double bounds_seconds = 0;
  double search_seconds = 0;
  SizeRanges dim_ranges;  // For which the verdict holds.
};

struct KeptNode {
  std::string node;
  std::string op_type;
  std::string reason;
  bool proved = true;  // Otherwise runs chose it, or no bounds cleared what it feeds.
};

// How far an output of the mixed-precision model is from the original's.
struct OutputError {
  std::string name;
  double absolute = 0;  // The greatest. It is infinite if only one of the two is finite.
  double relative = 0;  // To the greatest magnitude of the original's.
};

// Errors are relative, as an output's is, and the greatest of the runs that were looked into.
struct NodeError {
  std::string node;
  std::string op_type;
  bool kept = false;  // In float32.
  double multiply_adds = 0;
  double error = 0;  // Of its results.
  double added = 0;  // What it has more than the worst of its operands.
};

// What runs in true 16 bits have shown of the mixed-precision model. None of it is proved.
struct Accuracy {
  double tolerance = 0;
  bool met = false;  // On the samples and on the trials, with exact integers.
  int64_t samples = 0;
  int64_t trials = 0;                     // Inputs that the ranges suggest.
  std::vector<OutputError> trial_errors;  // On those.
  double converted_share = 0;             // Of the multiply-adds, those in 16 bits.
  std::vector<NodeError> nodes;           // Those of the outermost graph, in the order of running.
};

struct RangesResult {
  RangesReport report;                 // With `as`, of the model with all its nodes in that type.
  std::vector<KeptNode> keep_float32;  // With `as`.
  std::optional<RangesReport> mixed;   // With `convert`: of the model that keeps those.
  std::vector<OutputError> errors;     // With `as`: on the samples, if there are any.
  std::optional<Accuracy> accuracy;    // With `as`.
  bool passes = false;                 // Whether the command line's exit status is 0.
};

}  // namespace einloom

#endif  // ENGINE_RANGES_REQUESTS_H_
