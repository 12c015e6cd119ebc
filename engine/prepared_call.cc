#include "engine/prepared_call.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/call_layout.h"
#include "engine/core/error.h"
#include "engine/einsum/cost.h"
#include "engine/einsum/layout.h"
#include "engine/einsum/planner.h"
#include "engine/einsum/slices.h"
#include "engine/request_limits.h"

namespace einloom {
namespace {

constexpr int kMostTightenings = 6;
constexpr double kSecondsPerYear = 365.25 * 24 * 3600;

double HeldBytes(const Tensor& tensor, bool with_repeats) {
  auto bytes = static_cast<double>(ElementSize(tensor.dtype));
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    if (with_repeats || tensor.strides[axis] != 0)
      bytes = Saturate(bytes * static_cast<double>(tensor.shape[axis]));
  }
  return bytes;
}

int64_t AsLimit(double bytes) {
  return bytes < 0x1p62 ? static_cast<int64_t>(bytes) : kNoMemoryLimit;
}

// The type that the plan is found for: a 16-bit float counts its float32 copies.
DType PlannedType(const CallLayout& layout) {
  const bool is_half =
      ElementSize(layout.result_dtype) == 2 && layout.compute_dtype == DType::kFloat32;
  return is_half ? layout.result_dtype : layout.compute_dtype;
}

// Slicing can make almost anything fit, but a caller who set no limit didn't ask to wait for ever.
void CheckTimeOfSlices(const Expression& expr, const Plan& plan, DType dtype, int64_t budget) {
  if (plan.sliced.empty()) return;
  const double years =
      CostOf(expr, BuildTree(expr, plan), dtype, plan.sliced).seconds / kSecondsPerYear;
  if (years < 1) return;
  throw Error(ErrorCode::kResourceExhausted,
              fmt::format("einsum: sliced to fit the memory budget of {}, the contraction would "
                          "take about {:.2g} years; "
                          "run ranges of its slices, or give a memory limit to start it anyway",
                          FormatBytes(static_cast<double>(budget)), years));
}

// What the operands and the result leave of a memory limit, and whether a schedule fits in it.
class MemoryRoom {
 public:
  MemoryRoom(const ContractRequest& request, double result_bytes, int64_t limit)
      : limit_(limit), held_(result_bytes) {
    for (const Operand& operand : request.operands) held_ += HeldBytes(operand.tensor, false);
  }

  double bytes() const { return static_cast<double>(limit_) - held_; }

  // Kernels' scratch is of a fixed size, which slices don't shrink. It counts unless it would take
  // most of the room.
  double Needed(const PreparedCall& call) const {
    const int64_t workspace =
        call.sliced ? call.sliced->workspace_bytes : call.schedule.workspace_bytes;
    const int64_t all = call.charged_bytes();
    return static_cast<double>(
        static_cast<double>(all - workspace) <= bytes() / 2 ? all : ChargedBytes(workspace));
  }

  bool Holds(const PreparedCall& call) const {
    return limit_ == kNoMemoryLimit || Needed(call) <= bytes();
  }

  [[noreturn]] void Refuse(const PreparedCall& call) const {
    throw Error(ErrorCode::kResourceExhausted,
                fmt::format("einsum: the operands, the result and {} of intermediates and "
                            "converted copies need {}, but the memory limit is {}",
                            FormatBytes(Needed(call)), FormatBytes(held_ + Needed(call)),
                            FormatBytes(static_cast<double>(limit_))));
  }

 private:
  int64_t limit_;
  double held_;
};

// The planner counts every element of an operand, also along a stride of 0.
int64_t LimitOfPlan(const ContractRequest& request, DType dtype, int64_t limit) {
  double repeated = 0;
  for (const Operand& operand : request.operands) {
    repeated += (HeldBytes(operand.tensor, true) - HeldBytes(operand.tensor, false)) /
                static_cast<double>(ElementSize(operand.tensor.dtype));
  }
  if (repeated == 0) return limit;
  return AsLimit(static_cast<double>(limit) + (repeated * FixedBytesPerElement(dtype)));
}

}  // namespace

IndexRange PreparedCall::SlicesFor(const ContractRequest& request) const {
  const int64_t all = sliced ? sliced->slices : 1;
  if (!request.slices) return {0, all};
  const auto [begin, end] = *request.slices;
  if (begin >= 0 && begin < end && end <= given_slices)
    return {begin * (all / given_slices), end * (all / given_slices)};
  throw Error(
      ErrorCode::kInvalidArgument,
      fmt::format(
          "einsum: can't run slices {}:{}; give a range that is not empty and is within 0:{}",
          begin, end, given_slices));
}

EinsumTree TreeOf(const Expression& expr, const Plan& plan, bool optimize_layout) {
  EinsumTree tree = BuildTree(expr, plan);
  if (optimize_layout) tree = OptimizeLayout(std::move(tree));
  return tree;
}

PreparedCall PrepareCall(const Expression& expr, const Plan& plan, const CallLayout& layout,
                         const Target& target, const CallContext& context) {
  PreparedCall call{.result_dtype = layout.result_dtype,
                    .result_shape = ShapeOf(expr, expr.output)};
  const EinsumTree tree = TreeOf(expr, plan, layout.optimize_layout);
  if ((plan.sliced.empty() && !layout.keeps_exponent) || std::ranges::count(expr.extents, 0) > 0) {
    call.schedule = MakeSchedule(expr, tree, layout, target, context);
  } else {
    call.sliced = MakeSlicedSchedule(expr, tree, plan.sliced, layout, target, context);
  }
  return call;
}

PreparedCall PrepareCall(const ContractRequest& request, const PlanFinder& find_plan,
                         const Target& target, const MemoryBudget& budget,
                         const CallContext& context) {
  std::vector<Shape> shapes;
  shapes.reserve(request.operands.size());
  for (const Operand& operand : request.operands) shapes.push_back(operand.tensor.shape);
  const Expression expr = ParseWithinLimits(request.subscripts, shapes);
  const CallLayout layout = LayoutOfCall(request, expr);
  CheckFactors(request, layout.result_dtype);
  const int64_t result_bytes = ByteSize(layout.result_dtype, ShapeOf(expr, expr.output));
  // A result that can't fit is refused before any search.
  if (!request.out) budget.CheckFits(result_bytes, "the result");

  const bool has_limit = request.options.memory_limit_bytes != 0;
  const int64_t limit = has_limit ? request.options.memory_limit_bytes : budget.limit();
  const MemoryRoom room(request, static_cast<double>(result_bytes), limit);
  const DType dtype = PlannedType(layout);
  PlanOptions options = request.options;
  options.memory_limit_bytes = limit < 0 ? limit : LimitOfPlan(request, dtype, limit);
  Plan plan = find_plan(expr, dtype, options);
  if (!has_limit && options.sliced.empty()) CheckTimeOfSlices(expr, plan, dtype, limit);
  PreparedCall call = PrepareCall(expr, plan, layout, target, context);

  options = {.path = plan.path,
             .minimize = options.minimize,
             .sliced = options.sliced,
             .may_slice = options.may_slice};
  const double fixed = FixedBytes(expr, dtype);
  for (int tries = 0; tries < kMostTightenings && !room.Holds(call); ++tries) {
    const double planned = PeakBytes(expr, plan, dtype) - fixed;
    options.memory_limit_bytes = AsLimit(
        fixed + (planned * 0.9 * std::max(room.bytes(), 0.0) / room.Needed(call) / (1 << tries)));
    try {
      Plan tighter = PlanContraction(expr, dtype, options, context, {target.threads});
      if (tighter == plan) break;
      plan = std::move(tighter);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kResourceExhausted) throw;
      break;
    }
    call = PrepareCall(expr, plan, layout, target, context);
  }
  // The budget judges for itself, since the operands may not be charged to it.
  if (has_limit && !room.Holds(call)) room.Refuse(call);
  call.given_slices = SliceCount(expr, ResolveSlicing(expr, request.options.sliced));
  return call;
}

}  // namespace einloom
