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
#include "engine/contract/slice_loop.h"
#include "engine/einsum/expression.h"

namespace einloom {

struct PreparedCall {
  Expression expr;
  EinsumTree tree;
  Slicing slicing;
  Program program;
  std::optional<SlicedProgram> sliced;  // If present, in place of `program`.
  std::optional<SliceLoop> loop;        // Likewise.
  std::optional<CallLayout::Gradients> gradients;
  DType result_dtype = DType::kFloat32;
  Shape result_shape;
  // The slices that the caller knows of. Each is an equal run of those of `sliced`.
  int64_t given_slices = 1;

  int64_t charged_bytes() const {
    return ChargedBytes(sliced ? sliced->bytes : loop ? loop->bytes : program.bytes());
  }

  int64_t gradient_bytes() const;

  // Roughly the memory that it holds itself.
  int64_t Footprint() const;

  // Throws Error (kInvalidArgument) if the request's range is not within its plan.
  IndexRange SlicesFor(const ContractRequest& request) const;
};

EinsumTree TreeOf(const Expression& expr, const Plan& plan, bool optimize_layout);

PreparedCall PrepareCall(const Expression& expr, const Plan& plan, const CallLayout& layout,
                         const Target& target);

using PlanFinder = std::function<Plan(const Expression&, DType, const PlanOptions&)>;

// Throws as PlanContraction does, and as call_layout.h does for a wrong request. With `is_wide`,
// which is for a request with a separate exponent, each element has one of its own. With
// `may_hurry` it may leave searches for later, which its program's `search_cycles` then tell.
PreparedCall PrepareCall(const ContractRequest& request, bool is_wide, bool may_hurry,
                         const PlanFinder& find_plan, const Target& target,
                         const MemoryBudget& budget);

// A call hurries only if its memory limit has room for so many times its program's bytes.
inline constexpr int kRoomToHurry = 4;

// Makes those searches. The bits of the result stay the same.
PreparedCall PrepareAgain(const PreparedCall& first, const ContractRequest& request,
                          const Target& target);

// A prepared contraction as text for people. Its form may change.
std::string DumpCall(const PreparedCall& call, DumpStage stage);

// As ParseEinsum. Throws Error (kResourceExhausted) for too many operands, or too high a rank.
Expression ParseWithinLimits(const Subscripts& subscripts, std::span<const Shape> shapes);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_PREPARED_CALL_H_
