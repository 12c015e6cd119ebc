#include "engine/contract/prepared_call.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/contract/call_layout.h"
#include "engine/core/polynomial.h"
#include "engine/einsum/cost.h"
#include "engine/einsum/layout.h"
#include "engine/einsum/slicer.h"
#include "engine/einsum/slices.h"

namespace einloom {
namespace {

constexpr int kMostTightenings = 6;
constexpr double kSecondsPerYear = 365.25 * 24 * 3600;

// Without its repeats along strides of 0.
double HeldBytes(const Tensor& tensor) {
  auto bytes = static_cast<double>(ElementSize(tensor.dtype));
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    if (tensor.strides[axis] != 0 || tensor.shape[axis] == 0)
      bytes *= static_cast<double>(tensor.shape[axis]);
  }
  return bytes;
}

// The type that the plan is found for: a 16-bit float counts its float32 copies.
DType PlannedType(const CallLayout& layout) {
  const bool is_half =
      ElementSize(layout.result_dtype) == 2 && layout.compute_dtype == DType::kFloat32;
  return is_half ? layout.result_dtype : layout.compute_dtype;
}

Expression ParseCall(const ContractRequest& request) {
  std::vector<Shape> shapes;
  shapes.reserve(request.operands.size());
  for (const Operand& operand : request.operands) shapes.push_back(operand.tensor.shape);
  return ParseWithinLimits(request.subscripts, shapes);
}

int64_t BytesOf(const CallLayout::Gradients& gradients) {
  int64_t bytes = 0;
  for (const auto& wanted : gradients.wanted)
    bytes = CheckedSum(bytes, ByteSize(wanted.dtype, wanted.shape));
  return bytes;
}

class CallPreparer {
 public:
  CallPreparer(const ContractRequest& request, bool is_wide, bool may_hurry, const Target& target,
               const MemoryBudget& budget)
      : request_(request),
        target_(target),
        may_hurry_(may_hurry),
        expr_(ParseCall(request)),
        layout_(LayoutOfCall(request, expr_)),
        dtype_(PlannedType(layout_)),
        limit_(request.options.memory_limit_bytes != 0 ? request.options.memory_limit_bytes
                                                       : budget.limit()) {
    CheckFactors(request, layout_.result_dtype);
    if (is_wide) layout_.exponents = Exponents::kOfElements;
    const int64_t result_bytes = ByteSize(layout_.result_dtype, ShapeOf(expr_, expr_.output));
    // A result that can't fit is refused before any search.
    if (!request.out) budget.CheckFits(result_bytes, "the result");
    held_ = static_cast<double>(result_bytes);
    for (const Operand& operand : request.operands) held_ += HeldBytes(operand.tensor);
    if (layout_.gradients) {
      const int64_t bytes = BytesOf(*layout_.gradients);
      budget.CheckFits(bytes, "the gradients");
      held_ += static_cast<double>(bytes);
    }
    if (layout_.is_plain() && NeedsOwnSum(layout_))
      sum_ = CountOf(expr_, expr_.output) * static_cast<double>(ElementSize(layout_.compute_dtype));
    layout_.spare_bytes =
        static_cast<int64_t>(std::clamp(room() / 8, 0.0, static_cast<double>(budget.limit()) / 8));
  }

  PreparedCall Run(const PlanFinder& find_plan, std::vector<NamedSlice> given) {
    PlanOptions options = request_.options;
    options.sliced = std::move(given);
    options.memory_limit_bytes = limit_;
    options.extra_bytes = held_ + sum_ - FixedBytes(expr_, dtype_);
    Plan plan = find_plan(expr_, dtype_, options);
    CheckTime(plan);
    const Slicing kept = ResolveSlicing(expr_, options.sliced);
    std::optional<PreparedCall> hurried = Hurry(plan);
    PreparedCall call = hurried ? *std::move(hurried) : Fit(plan, kept);
    CheckTime(plan);
    call.given_slices = SliceCount(expr_, kept);
    return call;
  }

 private:
  double element_bytes() const { return static_cast<double>(IntermediateBytes(layout_)); }
  double room() const { return static_cast<double>(limit_) - held_; }

  static double WorkspaceOf(const PreparedCall& call) {
    return static_cast<double>(ChargedBytes(call.sliced ? call.sliced->workspace_bytes
                                            : call.loop ? call.loop->workspace_bytes
                                                        : call.program.workspace_bytes));
  }

  // Kernels' scratch hardly shrinks with slices. It counts unless it would take most of the room.
  double ScratchOf(const PreparedCall& call) const {
    const double scratch = static_cast<double>(call.charged_bytes()) - WorkspaceOf(call);
    return scratch <= (room() - sum_) / 2 ? scratch : 0;
  }

  // Only with memory to spare, since the searches lower the peak. And not if it
  // scales complex numbers, since which operand is which then changes how alpha is rounded in.
  std::optional<PreparedCall> Hurry(const Plan& plan) const {
    if (!may_hurry_ || !plan.sliced.empty() || layout_.keeps_exponent() ||
        (layout_.scales && IsComplex(layout_.compute_dtype) && expr_.inputs.size() > 1))
      return std::nullopt;
    CallLayout layout = layout_;
    layout.lowering = Lowering::kFirst;
    PreparedCall call = PrepareCall(expr_, plan, layout, target_);
    return kRoomToHurry * static_cast<double>(call.charged_bytes()) <= room()
               ? std::optional(std::move(call))
               : std::nullopt;
  }

  // Slices `plan` anew, for less and less room, until its program fits.
  PreparedCall Fit(Plan& plan, const Slicing& kept) const {
    PreparedCall call = PrepareCall(expr_, plan, layout_, target_);
    if (limit_ == kNoMemoryLimit) return call;
    const bool may_slice = request_.options.may_slice && std::ranges::count(expr_.extents, 0) == 0;
    Scorer scorer{Objective::kTime, TimeModel(dtype_),
                  (room() - sum_ - ScratchOf(call)) / element_bytes()};
    for (int tries = 0;
         tries < kMostTightenings && may_slice && WorkspaceOf(call) + ScratchOf(call) > room();
         ++tries) {
      SlicedPlan tighter = SliceFurther(expr_, {plan.path, kept}, StagingOf(layout_, target_),
                                        scorer, target_.threads, CurrentContext());
      const bool is_least = tighter.peak > scorer.room;
      if (is_least && WorkspaceOf(call) <= room()) break;
      if (tighter.plan != plan) {
        plan = std::move(tighter.plan);
        call = PrepareCall(expr_, plan, layout_, target_);
      }
      if (is_least) break;
      const double share =
          (room() - sum_ - ScratchOf(call)) / std::max(WorkspaceOf(call) - sum_, 1.0);
      scorer.room = tighter.peak * std::min(share, 1.0) * 0.95;
    }
    // The budget judges for itself, since the operands may not be charged to it.
    if (request_.options.memory_limit_bytes == 0 || WorkspaceOf(call) <= room()) return call;
    // One thread splits no sum, and so needs no room for the parts.
    Target serial = target_;
    serial.threads = 1;
    call = PrepareCall(expr_, plan, layout_, serial);
    if (WorkspaceOf(call) <= room()) return call;
    throw Error(ErrorCode::kResourceExhausted,
                fmt::format("einsum: the operands, the result and {} of intermediates and "
                            "converted copies need {} ({:.0f} bytes), but the memory limit is {}",
                            FormatBytes(WorkspaceOf(call)), FormatBytes(held_ + WorkspaceOf(call)),
                            held_ + WorkspaceOf(call), FormatBytes(static_cast<double>(limit_))));
  }

  // Slicing can make almost anything fit, but only a caller who slices knows what that costs.
  void CheckTime(const Plan& plan) const {
    if (plan.sliced.empty() || !request_.options.sliced.empty()) return;
    const double years =
        CostOf(expr_, BuildTree(expr_, plan), dtype_, plan.sliced).seconds / kSecondsPerYear;
    if (years < 1) return;
    throw Error(
        ErrorCode::kResourceExhausted,
        fmt::format("einsum: sliced to fit {}, the contraction would take about {:.2g} years; "
                    "allow more memory, or export its plan and run ranges of its slices",
                    FormatBytes(static_cast<double>(limit_)), years));
  }

  const ContractRequest& request_;
  const Target& target_;
  bool may_hurry_;
  Expression expr_;
  CallLayout layout_;
  DType dtype_;
  int64_t limit_;
  double held_ = 0;  // By the operands and the result.
  double sum_ = 0;   // By the result's copy in the type that is computed in, if it needs one.
};

}  // namespace

int64_t PreparedCall::Footprint() const {
  // Beside its kernel's tables: its nest, its tree's nodes, and what its candidates are made from.
  constexpr int64_t kBytesOfStep = 3 << 10;
  constexpr int64_t kBytesOfSlicedStep = 32 << 10;
  int64_t bytes = sliced ? sliced->steps * kBytesOfSlicedStep : 0;
  const auto add = [&](const Program& part) {
    for (const Step& step : part.steps) bytes += kBytesOfStep + step.kernel->size().table_bytes;
  };
  add(program);
  for (size_t i = 0; loop && i < loop->variants.size(); ++i) {
    add(loop->variants[i].value);
    add(loop->variants[i].gradients);
  }
  return bytes + static_cast<int64_t>(sizeof(*this));
}

int64_t PreparedCall::gradient_bytes() const { return gradients ? BytesOf(*gradients) : 0; }

IndexRange PreparedCall::SlicesFor(const ContractRequest& request) const {
  const int64_t all = sliced ? sliced->slices : loop ? loop->slices : 1;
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
                         const Target& target) {
  PreparedCall call{.expr = expr,
                    .tree = TreeOf(expr, plan, layout.optimize_layout),
                    .slicing = plan.sliced,
                    .gradients = layout.gradients,
                    .result_dtype = layout.result_dtype,
                    .result_shape = ShapeOf(expr, expr.output)};
  if ((plan.sliced.empty() && !layout.keeps_exponent()) ||
      std::ranges::count(expr.extents, 0) > 0) {
    call.program = LowerTree(expr, call.tree, layout, target);
  } else if (layout.is_plain()) {
    call.sliced = LowerSlices(expr, call.tree, plan.sliced, layout, target);
  } else {
    call.loop = LowerSliceLoop(expr, call.tree, plan.sliced, layout, target);
  }
  return call;
}

PreparedCall PrepareCall(const ContractRequest& request, bool is_wide, bool may_hurry,
                         const PlanFinder& find_plan, const Target& target,
                         const MemoryBudget& budget) {
  CallPreparer preparer(request, is_wide, may_hurry, target, budget);
  try {
    return preparer.Run(find_plan, request.options.sliced);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kResourceExhausted || request.slices ||
        request.options.sliced.empty())
      throw;
  }
  // The caller's own labels may need smaller blocks. With no range, nothing counts in those blocks.
  return preparer.Run(find_plan, {});
}

PreparedCall PrepareAgain(const PreparedCall& first, const ContractRequest& request,
                          const Target& target) {
  CallLayout layout = LayoutOfCall(request, first.expr);
  layout.lowering = Lowering::kAgain;
  PreparedCall call = first;
  call.program = LowerTree(call.expr, call.tree, layout, target);
  return call;
}

Expression ParseWithinLimits(const Subscripts& subscripts, std::span<const Shape> shapes) {
  if (IsPast(&Limits::operands, std::ssize(shapes)))
    RefusePast(&Limits::operands, fmt::format("there are {} operands", shapes.size()));
  for (size_t i = 0; i < shapes.size(); ++i)
    CheckRank(shapes[i].size(), [&] { return fmt::format("operand {}", i); });
  Expression expr = ParseEinsum(subscripts, shapes);
  CheckRank(expr.output.size(), [] { return "the result"; });
  return expr;
}

}  // namespace einloom
