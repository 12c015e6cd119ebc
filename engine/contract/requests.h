// What the engine is asked and what it answers, as plain data. The daemon and the client library
// translate these to and from the messages in proto/.
#ifndef ENGINE_CONTRACT_REQUESTS_H_
#define ENGINE_CONTRACT_REQUESTS_H_

#include <complex>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/core/dtype.h"
#include "engine/core/semiring.h"
#include "engine/core/shape.h"
#include "engine/core/tensor.h"
#include "engine/einsum/plan.h"
#include "engine/einsum/subscripts.h"
#include "engine/exec/profile.h"

namespace einloom {

enum class PlanFormat : uint8_t { kNone, kText, kDot, kStableHlo };

struct PlanRequest {
  Subscripts subscripts;
  std::vector<Shape> shapes;
  DType dtype = DType::kFloat32;
  PlanOptions options;
  PlanFormat format = PlanFormat::kNone;
};

struct PlanResult {
  Path path;
  Shape shape;               // Of the result.
  double multiply_adds = 0;  // Doubles, since a poor path can be past any integer.
  double peak_bytes = 0;     // Operands, intermediates and result.
  int64_t slices = 1;
  bool cached = false;  // The plan came from memory or the store, with no search.
  std::string drawing;  // In the format that was asked for.
  std::vector<NamedSlice> sliced;
  double extra_multiply_adds = 0;  // Those among `multiply_adds` that slices repeat.
};

struct SliceRange {
  int64_t begin = 0;
  int64_t end = 0;  // One past the last.
};

struct Operand {
  Tensor tensor;
  bool conjugate = false;
};

// Of the sum of the result's elements, each times its cotangent. For complex numbers it is the
// conjugate of the derivative, as in PyTorch. In max-plus and min-plus each element of the result
// gives its cotangent to the elements of one best assignment.
struct GradientRequest {
  std::vector<int> wrt;             // Distinct positions of operands.
  std::optional<Tensor> cotangent;  // Of the result's shape. By default, all ones.
  bool needs_value = true;          // If not, the result's tensor has no elements.
};

// out = alpha * einsum(operands) + beta * out.
struct ContractRequest {
  Subscripts subscripts;
  std::vector<Operand> operands;
  // By default the type of `out`, or else the operands' promoted type. It may not be of an earlier
  // kind (bool, integer, float, complex) than any operand.
  std::optional<DType> result_dtype;
  std::complex<double> alpha = 1;
  std::complex<double> beta = 0;  // If 0, `out` is not read, so a NaN in it is not kept.
  // Written in place. It may have any strides that keep its elements apart, and may overlap an
  // operand. If absent, the result is a new row-major tensor and `beta` must be 0.
  std::optional<Tensor> out;
  PlanOptions options;
  // Only these slices of `options.sliced`, for which there must be a path. The result has its whole
  // shape, and those of ranges that cover all slices add up to the contraction.
  std::optional<SliceRange> slices;
  // For floats, and with a beta of 0: the contraction is the result times 2^exponent.
  bool separate_exponent = false;
  DumpStage dump = DumpStage::kNone;
  // Any but the default takes no alpha, beta or separate exponent, and needs a real float result.
  Semiring semiring = Semiring::kPlusTimes;
  // It takes no alpha, beta, `out` or separate exponent. With `slices`, it is of their sum alone.
  std::optional<GradientRequest> gradients;
};

// Calls `visit(name, value)` for each option that changes what a contraction means. Each is a bool,
// an integer or an enum, and is 0 by default. A program's key and a job's digest hold all that is
// visited here, and the binding stops a new field from compiling until it is named.
template <typename Request, typename Visit>
void ForEachOption(Request& request, const Visit& visit) {
  // Each key takes what it needs of the tensors and plans in its own way. None holds `dump`.
  auto& [subscripts, operands, result_dtype, alpha, beta, out, options, slices, separate_exponent,
         dump, semiring, gradients] = request;
  visit("separate_exponent", separate_exponent);
  visit("semiring", semiring);
}

struct ContractResult {
  Tensor tensor;
  bool cached = false;  // As in PlanResult.
  int64_t exponent = 0;
  std::string dump;  // The stage that was asked for, as text for people.
  // One for each of `wrt`, row-major and of that operand's shape. It has the operand's type if that
  // is a float or complex, and otherwise the result's.
  std::vector<Tensor> gradients;
};

// Times a contraction on random operands.
struct BenchmarkRequest {
  Subscripts subscripts;
  std::vector<Shape> shapes;
  DType dtype = DType::kFloat32;
  PlanOptions options;
  // Warm runs go on for this long, and there are at least three. The default gives a job of 50 ms
  // the twenty runs that its trials of other kernels take.
  double min_seconds = 1;
  // One for each operand, which is then a view of a random array just long enough to hold it.
  // If there are none, the operands are row-major.
  std::vector<Strides> strides;
  Semiring semiring = Semiring::kPlusTimes;
  bool gradients = false;  // Of all operands, beside the value.
};

struct BenchmarkResult {
  double seconds = 0;       // The best warm run, from the plan's look-up to a new result.
  double plan_seconds = 0;  // Finding the plan, by search or in a cache.
  double cold_seconds = 0;  // The first run, once the plan is known.
  double multiply_adds = 0;
  int64_t runs = 0;
};

struct CacheEntry {
  std::string kind;         // "plan".
  std::string key;          // In hexadecimal.
  std::string description;  // For people: the expression, its shapes and its type.
  int64_t bytes = 0;
};

}  // namespace einloom

#endif  // ENGINE_CONTRACT_REQUESTS_H_
