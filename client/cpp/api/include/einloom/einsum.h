// The options of a contraction, and what planning one returns. Client has the calls.
#ifndef CLIENT_CPP_API_INCLUDE_EINLOOM_EINSUM_H_
#define CLIENT_CPP_API_INCLUDE_EINLOOM_EINSUM_H_

#include <complex>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/core/dtype.h"
#include "engine/einsum/subscripts.h"

namespace einloom {

// The order in which operands are contracted. It is plain data, so it can be stored or sent on.
struct ContractionOrder {
  // A label whose values are taken `block` at a time, to save memory.
  struct Slice {
    std::string label{};  // A character, or an integer label in decimal.
    int64_t block = 1;
  };

  // Each step takes the tensors at these positions out of a list that starts as the operands, and
  // appends their product.
  std::vector<std::vector<int>> path{};
  std::vector<Slice> sliced{};
};

// The call computes alpha * einsum(operands) + beta * out.
struct EinsumOptions {
  std::complex<double> alpha = 1;
  std::complex<double> beta = 0;  // Only for ContractInto. If it is 0, `out` is not read.
  std::vector<int> conjugate{};   // The positions of the operands to conjugate.
  // Of the result. By default the type of `out`, or else the operands' promoted type.
  std::optional<DType> dtype{};
  // For operands, intermediates and the result together. 0 means the memory budget.
  int64_t memory_limit_bytes = 0;
  std::optional<ContractionOrder> order{};  // To follow, in place of a search.
};

struct PlanningOptions {
  DType dtype = DType::kFloat32;   // Of the operands.
  int64_t memory_limit_bytes = 0;  // As in EinsumOptions.
  double search_seconds = 0;       // 0 means an effort that suits the job.
  bool describe = false;           // Fills EinsumPlan::description.
};

struct EinsumPlan {
  ContractionOrder order;
  std::vector<int64_t> shape;  // Of the result.
  double multiply_adds = 0;    // Doubles, since a poor order can be past any integer.
  double peak_bytes = 0;
  int64_t slices = 1;
  std::string description;  // The steps and their kernels, as text for people.
};

}  // namespace einloom

#endif  // CLIENT_CPP_API_INCLUDE_EINLOOM_EINSUM_H_
