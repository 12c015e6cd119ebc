#include "engine/contractions.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <limits>
#include <utility>

#include "engine/call_layout.h"
#include "engine/core/error.h"
#include "engine/einsum/cost.h"
#include "engine/einsum/drawing.h"
#include "engine/einsum/layout.h"
#include "engine/einsum/stablehlo.h"
#include "engine/engine.h"
#include "engine/request_limits.h"
#include "engine/runtime/executor.h"

namespace einloom {
namespace {

constexpr double kMostDescribedBytes = 0x1p56;  // Offsets stay well within 64 bits.
constexpr double kLongestBenchmarkSeconds = 3600;

EinsumTree TreeOf(const Expression& expr, const Plan& plan, const PlanOptions& options) {
  EinsumTree tree = BuildTree(expr, plan);
  if (options.optimize_layout) tree = OptimizeLayout(std::move(tree));
  return tree;
}

template <typename Work>
double SecondsOf(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

PlanResult Contractions::Plan(const PlanRequest& request, const CallContext& context) {
  const Expression expr = ParseWithinLimits(request.subscripts, request.shapes);
  PlanCache::Found found = FindPlan(expr, request.dtype, request.options, context);
  const EinsumTree tree = TreeOf(expr, found.plan, request.options);
  const TreeCost cost = CostOf(expr, tree, request.dtype);
  PlanResult result{.path = std::move(found.plan.path),
                    .shape = ShapeOf(expr, expr.output),
                    .multiply_adds = cost.multiply_adds,
                    .peak_bytes = cost.peak_bytes,
                    .cached = found.cached};
  if (request.format == PlanFormat::kText) {
    result.drawing = DrawText(expr, tree, request.dtype);
    // What could not run here has no kernels, nor has what is empty. The other extents of an empty
    // tensor may be too large to have strides.
    if (cost.peak_bytes <= std::min(static_cast<double>(budget_.limit()), kMostDescribedBytes) &&
        std::ranges::find(expr.extents, 0) == expr.extents.end()) {
      result.drawing += DescribeKernels(request, expr, tree, context);
    }
  }
  if (request.format == PlanFormat::kDot) result.drawing = DrawDot(expr, tree, request.dtype);
  if (request.format == PlanFormat::kStableHlo) {
    result.drawing = ExportStableHlo(expr, tree, request.dtype);
  }
  return result;
}

ContractResult Contractions::Contract(const ContractRequest& request, const CallContext& context) {
  CheckTensors(request);
  bool cached = false;
  const std::shared_ptr<const PreparedCall> call = Prepare(request, context, cached);
  CheckFactors(request, call->result_dtype);
  const int64_t result_bytes = request.out ? 0 : ByteSize(call->result_dtype, call->result_shape);
  const Admission admission(budget_, result_bytes + ChargedBytes(call->schedule), "the contraction",
                            context);
  ContractResult result{
      request.out ? *request.out : AllocateTensor(call->result_dtype, call->result_shape, &budget_),
      cached};

  const size_t count = request.operands.size();
  std::array<const void*, 16> few{};
  std::vector<const void*> many(count > few.size() ? count : 0);
  const std::span<const void*> operands(many.empty() ? few.data() : many.data(), count);
  for (size_t i = 0; i < count; ++i) operands[i] = request.operands[i].tensor.data;
  RunSchedule(call->schedule, {operands, result.tensor.data, {request.alpha, request.beta}},
              budget_, context);
  return result;
}

BenchmarkResult Contractions::Benchmark(const BenchmarkRequest& request,
                                        const CallContext& context) {
  if (!(request.min_seconds >= 0 && request.min_seconds <= kLongestBenchmarkSeconds)) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("a benchmark runs for 0 to {} seconds, not {}",
                            kLongestBenchmarkSeconds, request.min_seconds));
  }
  BenchmarkResult result{.seconds = std::numeric_limits<double>::infinity()};
  const PlanRequest planned{request.subscripts, request.shapes, request.dtype,
                            WithinBudget(request.options)};
  result.plan_seconds =
      SecondsOf([&] { result.multiply_adds = Plan(planned, context).multiply_adds; });
  const Shape shape = ResultShape(request.subscripts, request.shapes);
  budget_.CheckFits(ByteSize(request.dtype, shape), "the result");
  const Admission admission(budget_, BenchmarkBytes(planned, context), "the benchmark", context);
  ContractRequest call{.subscripts = request.subscripts,
                       .operands = RandomViews(request.subscripts, request.shapes, request.strides,
                                               request.dtype, 0, &budget_, context),
                       .options = request.options};
  call.options.search_seconds = 0;
  const CallContext quiet{context.deadline, context.is_cancelled};
  const auto run = [&] { Contract(call, quiet); };
  result.cold_seconds = SecondsOf(run);
  for (double spent = 0; spent < request.min_seconds || result.runs < 3; ++result.runs) {
    const double seconds = SecondsOf(run);
    result.seconds = std::min(result.seconds, seconds);
    spent += seconds;
  }
  return result;
}

PlanCache::Found Contractions::FindPlan(const Expression& expr, DType dtype,
                                        const PlanOptions& options, const CallContext& context) {
  PlanCache::Found found = plans_.Get(expr, dtype, options, context);
  // A longer search may have replaced the plan that a schedule was made from.
  if (options.search_seconds != 0) schedules_.Clear();
  return found;
}

PlanOptions Contractions::WithinBudget(PlanOptions options) const {
  if (options.memory_limit_bytes == 0) options.memory_limit_bytes = budget_.limit();
  return options;
}

std::shared_ptr<const PreparedCall> Contractions::Prepare(const ContractRequest& request,
                                                          const CallContext& context,
                                                          bool& cached) {
  thread_local std::string key;
  key.clear();
  AppendCallKey(request, key);
  cached = true;
  if (request.options.search_seconds == 0) {
    if (auto call = schedules_.Find(key)) return call;
  }
  std::string own_key = key;
  std::optional<Turn> turn;
  if (request.options.search_seconds == 0) {
    turn.emplace(scheduling_, own_key, context);
    if (auto call = schedules_.Find(own_key)) return call;
  }
  std::vector<Shape> shapes;
  shapes.reserve(request.operands.size());
  for (const Operand& operand : request.operands) shapes.push_back(operand.tensor.shape);
  const Expression expr = ParseWithinLimits(request.subscripts, shapes);
  CallLayout layout = LayoutOfCall(request, expr);
  layout.optimize_layout = request.options.optimize_layout;
  CheckFactors(request, layout.result_dtype);
  Shape shape = ShapeOf(expr, expr.output);
  // A result that can't fit is refused before any search.
  if (!request.out) budget_.CheckFits(ByteSize(layout.result_dtype, shape), "the result");

  const DType planned =
      ElementSize(layout.result_dtype) == 2 && layout.compute_dtype == DType::kFloat32
          ? layout.result_dtype
          : layout.compute_dtype;
  const PlanCache::Found found = FindPlan(expr, planned, WithinBudget(request.options), context);
  cached = found.cached;
  const EinsumTree tree = TreeOf(expr, found.plan, request.options);
  auto call = std::make_shared<const PreparedCall>(PreparedCall{
      MakeSchedule(expr, tree, layout, target_, context), layout.result_dtype, std::move(shape)});
  CheckMemoryLimit(request, ByteSize(call->result_dtype, call->result_shape),
                   call->schedule.workspace_bytes);
  schedules_.Insert(std::move(own_key), call);
  return call;
}

// For row-major operands of the plan's type.
Schedule Contractions::PlainSchedule(const PlanRequest& request, const Expression& expr,
                                     const EinsumTree& tree, const CallContext& context) const {
  CallLayout layout{.compute_dtype = WorkingType(request.dtype),
                    .result_dtype = request.dtype,
                    .result_strides = RowMajorStrides(ShapeOf(expr, expr.output)),
                    .optimize_layout = request.options.optimize_layout};
  for (const Shape& shape : request.shapes)
    layout.operands.push_back({request.dtype, RowMajorStrides(shape)});
  return MakeSchedule(expr, tree, layout, target_, context);
}

// What a benchmark holds at once. It leaves out the gaps in views, which are charged later.
int64_t Contractions::BenchmarkBytes(const PlanRequest& request, const CallContext& context) {
  const Expression expr = ParseEinsum(request.subscripts, request.shapes);
  const double fixed = FixedBytes(expr, request.dtype);
  if (fixed > std::min(static_cast<double>(budget_.limit()), kMostDescribedBytes) ||
      std::ranges::count(expr.extents, 0) > 0)
    return 0;
  const einloom::Plan plan = plans_.Get(expr, request.dtype, request.options, context).plan;
  const Schedule schedule =
      PlainSchedule(request, expr, TreeOf(expr, plan, request.options), context);
  return std::min(static_cast<int64_t>(fixed) + ChargedBytes(schedule), budget_.limit());
}

std::string Contractions::DescribeKernels(const PlanRequest& request, const Expression& expr,
                                          const EinsumTree& tree,
                                          const CallContext& context) const {
  return fmt::format("kernels ({}, {} {}):\n{}", IsaName(target_.isa), target_.threads,
                     target_.threads == 1 ? "thread" : "threads",
                     DescribeSchedule(PlainSchedule(request, expr, tree, context),
                                      static_cast<int>(request.shapes.size())));
}

}  // namespace einloom
