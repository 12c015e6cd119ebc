// A contraction made ready for operands of known types and strides, within its memory limit. A plan
// only estimates its peak, so its program is measured, and sliced further if it needs more.
#ifndef ENGINE_CONTRACT_PREPARED_CALL_H_
#define ENGINE_CONTRACT_PREPARED_CALL_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "engine/contract/requests.h"
#include "engine/contract/run_slices.h"
#include "engine/einsum/expression.h"

namespace einloom {

struct PreparedCall {
  Expression expr;
  EinsumTree tree;
  Slicing slicing;
  Program program;
  std::optional<SlicedProgram> sliced;  // If present, in place of `program`.
  DType result_dtype = DType::kFloat32;
  Shape result_shape;
  // The slices that the caller knows of. Each is an equal run of those of `sliced`.
  int64_t given_slices = 1;

  int64_t charged_bytes() const { return ChargedBytes(sliced ? sliced->bytes : program.bytes()); }

  // Throws Error (kInvalidArgument) if the request's range is not within its plan.
  IndexRange SlicesFor(const ContractRequest& request) const;
};

EinsumTree TreeOf(const Expression& expr, const Plan& plan, bool optimize_layout);

PreparedCall PrepareCall(const Expression& expr, const Plan& plan, const CallLayout& layout,
                         const Target& target);

using PlanFinder = std::function<Plan(const Expression&, DType, const PlanOptions&)>;

// Throws as PlanContraction does, and as call_layout.h does for a wrong request. With `is_wide`,
// which is for a request with a separate exponent, each element has one of its own.
PreparedCall PrepareCall(const ContractRequest& request, bool is_wide, const PlanFinder& find_plan,
                         const Target& target, const MemoryBudget& budget);

// A prepared contraction as text for people. Its form may change.
std::string DumpCall(const PreparedCall& call, DumpStage stage);

// As ParseEinsum. Throws Error (kResourceExhausted) for too many operands, or too high a rank.
Expression ParseWithinLimits(const Subscripts& subscripts, std::span<const Shape> shapes);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_PREPARED_CALL_H_
