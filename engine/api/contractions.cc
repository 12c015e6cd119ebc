#include "engine/api/contractions.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/call_scope.h"
#include "base/error.h"
#include "engine/api/engine.h"
#include "engine/contract/call_layout.h"
#include "engine/contract/prepared_call.h"
#include "engine/contract/run_gradients.h"
#include "engine/core/affinity.h"
#include "engine/einsum/cost.h"
#include "engine/einsum/drawing.h"
#include "engine/einsum/parts.h"
#include "engine/einsum/slices.h"
#include "engine/einsum/stablehlo.h"
#include "engine/exec/executor.h"

namespace einloom {
namespace {

constexpr double kMostDescribedBytes = 0x1p56;  // Offsets stay well within 64 bits.
constexpr double kLongestBenchmarkSeconds = 3600;
constexpr int64_t kLeastProgramBytes = int64_t{32} << 20;
constexpr int64_t kMostProgramBytes = int64_t{512} << 20;
// A program is searched for again once its runs have taken so many times as long as that will.
constexpr double kRunsPerSearch = 3;

template <typename Work>
double SecondsOf(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

Contractions::Contractions(const Target& target, MemoryBudget& budget, PlanCache& plans)
    : target_(target),
      budget_(budget),
      plans_(plans),
      programs_(std::clamp(budget.limit() / 16, kLeastProgramBytes, kMostProgramBytes)) {}

PlanResult Contractions::Plan(const PlanRequest& request) {
  const Expression expr = ParseWithinLimits(request.subscripts, request.shapes);
  const auto [plan, cached] = FindPlanToShow(expr, request);
  const EinsumTree tree = TreeOf(expr, plan, request.options.optimize_layout);
  const TreeCost cost = CostOf(expr, tree, request.dtype, plan.sliced);
  PlanResult result{.path = plan.path,
                    .shape = ShapeOf(expr, expr.output),
                    .multiply_adds = cost.multiply_adds,
                    .peak_bytes = cost.peak_bytes,
                    .slices = SliceCount(expr, plan.sliced),
                    .cached = cached,
                    .sliced = NameSlicing(expr, plan.sliced),
                    .extra_multiply_adds = cost.extra_multiply_adds};
  if (request.format == PlanFormat::kText) {
    result.drawing = DrawText(expr, tree, request.dtype, plan.sliced);
    // What could not run here has no kernels, nor has what is empty. The other extents of an empty
    // tensor may be too large to have strides.
    if (cost.peak_bytes <= std::min(static_cast<double>(budget_.limit()), kMostDescribedBytes) &&
        std::ranges::find(expr.extents, 0) == expr.extents.end()) {
      result.drawing += DescribeKernels(request, expr, plan);
    }
  }
  if (request.format == PlanFormat::kDot)
    result.drawing = DrawDot(expr, tree, request.dtype, plan.sliced);
  if (request.format == PlanFormat::kStableHlo) {
    result.drawing = ExportStableHlo(expr, tree, request.dtype);
  }
  return result;
}

ContractResult Contractions::Contract(const ContractRequest& request) {
  CheckTensors(request);
  for (const bool is_wide : {false, true}) {
    if (auto result = TryContract(request, is_wide)) return *std::move(result);
  }
  throw Error(ErrorCode::kInternal, "a contraction of wide numbers gave up");
}

std::optional<ContractResult> Contractions::TryContract(const ContractRequest& request,
                                                        bool is_wide) {
  bool cached = false;
  const std::shared_ptr<const KeptCall> kept = Prepare(request, is_wide, cached);
  const PreparedCall* const call = &kept->call;
  CheckFactors(request, call->result_dtype);
  const IndexRange slices = call->SlicesFor(request);
  const bool makes_value = !call->gradients || call->gradients->needs_value;
  const int64_t result_bytes =
      request.out || !makes_value ? 0 : ByteSize(call->result_dtype, call->result_shape);
  const Admission admission(budget_, result_bytes + call->gradient_bytes() + call->charged_bytes(),
                            "the contraction", CurrentContext());
  ContractResult result{request.out
                            ? *request.out
                            : AllocateTensor(call->result_dtype,
                                             makes_value ? call->result_shape : Shape{0}, &budget_),
                        cached};

  if (request.dump != DumpStage::kNone) result.dump = DumpCall(*call, request.dump);

  if (call->gradients) {
    RunGradients(*call, request, slices, result, budget_);
    return result;
  }

  const size_t count = request.operands.size();
  std::array<const void*, 16> few{};
  std::vector<const void*> many(count > few.size() ? count : 0);
  const std::span<const void*> operands(many.empty() ? few.data() : many.data(), count);
  for (size_t i = 0; i < count; ++i) operands[i] = request.operands[i].tensor.data;
  const CallData data{operands, {&result.tensor.data, 1}, {request.alpha, request.beta}};
  if (call->sliced) {
    const std::optional<int64_t> exponent = RunSlices(*call->sliced, slices, data, budget_);
    if (!exponent) return std::nullopt;
    result.exponent = *exponent;
  } else if (call->loop) {
    RunSliceLoop(*call->loop, slices, data, budget_);
  } else {
    RunProgram(call->program, data, budget_);
  }
  return result;
}

BenchmarkResult Contractions::Benchmark(const BenchmarkRequest& request) {
  if (!(request.min_seconds >= 0 && request.min_seconds <= kLongestBenchmarkSeconds)) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("a benchmark runs for 0 to {} seconds, not {}",
                            kLongestBenchmarkSeconds, request.min_seconds));
  }
  BenchmarkResult result{.seconds = std::numeric_limits<double>::infinity()};
  PlanRequest planned{request.subscripts, request.shapes, request.dtype, request.options};
  if (planned.options.memory_limit_bytes == 0) planned.options.memory_limit_bytes = budget_.limit();
  PlanResult found;
  result.plan_seconds = SecondsOf([&] { found = Plan(planned); });
  result.multiply_adds = found.multiply_adds;
  const Shape shape = ResultShape(request.subscripts, request.shapes);
  budget_.CheckFits(ByteSize(request.dtype, shape), "the result");
  const Admission admission(budget_, BenchmarkBytes(planned), "the benchmark", CurrentContext());
  ContractRequest call{.subscripts = request.subscripts,
                       .operands = RandomViews(request.subscripts, request.shapes, request.strides,
                                               request.dtype, 0, &budget_, CurrentContext()),
                       .options = request.options,
                       .semiring = request.semiring};
  if (request.gradients) {
    call.gradients.emplace().wrt.resize(call.operands.size());
    std::iota(call.gradients->wrt.begin(), call.gradients->wrt.end(), 0);
  }
  if (call.options.path && call.options.search_seconds > 0) {
    // A search from the caller's path is not stored.
    call.options.path = std::move(found.path);
    call.options.sliced = std::move(found.sliced);
  }
  if (call.options.search_seconds > 0)
    call.options.seed = 0;  // The search improved the usual plan.
  call.options.search_seconds = 0;
  const CallContext quiet{CurrentContext().deadline, CurrentContext().is_cancelled};
  const CallScope scope(quiet);
  const auto run = [&] { Contract(call); };
  result.cold_seconds = SecondsOf(run);
  for (double spent = 0; spent < request.min_seconds || result.runs < 3; ++result.runs) {
    const double seconds = SecondsOf(run);
    result.seconds = std::min(result.seconds, seconds);
    spent += seconds;
  }
  return result;
}

Target Contractions::CurrentTarget() const {
  Target target = target_;
  target.threads = ThreadsOr(target.threads);
  target.machine.cores = std::max(target.machine.cores, target.threads);
  return target;
}

PlanCache::Found Contractions::FindPlan(const Expression& expr, DType dtype,
                                        const PlanOptions& options) {
  PlanCache::Found found = plans_.Get(expr, dtype, options, CurrentContext());
  // A longer search may have replaced the plan that a program was made from.
  if (options.search_seconds != 0) programs_.Clear();
  return found;
}

// By default, the plan that a contraction would run. What can't fit the budget is shown all the
// same, and so is what will run elsewhere.
PlanCache::Found Contractions::FindPlanToShow(const Expression& expr, const PlanRequest& request) {
  PlanOptions options = request.options;
  if (request.format == PlanFormat::kStableHlo) options.may_slice = false;
  if (options.memory_limit_bytes == 0 && options.may_slice && options.sliced.empty() &&
      FixedBytes(expr, request.dtype) < static_cast<double>(budget_.limit())) {
    const int64_t searches = plans_.searches();
    options.memory_limit_bytes = budget_.limit();
    try {
      return FindPlan(expr, request.dtype, options);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kResourceExhausted) throw;
    }
    options.memory_limit_bytes = 0;
    return {FindPlan(expr, request.dtype, options).plan, plans_.searches() == searches};
  }
  return FindPlan(expr, request.dtype, options);
}

std::shared_ptr<const Contractions::KeptCall> Contractions::Prepare(const ContractRequest& request,
                                                                    bool is_wide, bool& cached) {
  thread_local std::string key;
  key.clear();
  const Target target = CurrentTarget();
  key.append(reinterpret_cast<const char*>(&target.threads), sizeof(target.threads));
  key.push_back(static_cast<char>(is_wide));
  AppendCallKey(request, key);
  cached = true;
  const auto find_plan = [&](const Expression& expr, DType dtype, const PlanOptions& options) {
    PlanCache::Found found = FindPlan(expr, dtype, options);
    cached = found.cached;
    return std::move(found.plan);
  };
  const auto keep = [key_bytes = std::ssize(key)](PreparedCall call) {
    const Program& program = call.program;
    const double cycles = std::max(program.cycles / program.slots, 1.0);
    const auto runs =
        static_cast<int64_t>(std::ceil(kRunsPerSearch * program.search_cycles / cycles));
    const int64_t weight = call.Footprint() + key_bytes;
    // One more, since the first run is to be quick.
    return std::pair(
        std::shared_ptr<const KeptCall>(new KeptCall{std::move(call), runs == 0 ? 0 : runs + 1}),
        weight);
  };
  const auto make = [&] {
    return keep(PrepareCall(request, is_wide, true, find_plan, target, budget_));
  };
  if (request.options.search_seconds != 0) return make().first;
  std::shared_ptr<const KeptCall> kept = programs_.Get(key, make);
  if (kept->runs_left.load(std::memory_order_relaxed) <= 0 || --kept->runs_left != 0) return kept;
  std::string own_key = key;
  try {
    auto [again, weight] = keep(PrepareAgain(kept->call, request, target));
    // Its scratch may be larger, which must not cost the call its place in a small budget.
    const int64_t before = kept->call.charged_bytes();
    const int64_t most =
        request.options.memory_limit_bytes == 0 ? INT64_MAX : kRoomToHurry * before;
    if (again->call.charged_bytes() > std::min(most, before + budget_.limit() / 64)) return kept;
    programs_.Put(std::move(own_key), again, weight);
    return again;
  } catch (const Error&) {
    kept->runs_left = 1;  // This call was stopped, so it is for the next one.
    throw;
  }
}

// For row-major operands of the plan's type.
PreparedCall Contractions::PlainCall(const PlanRequest& request, const Expression& expr,
                                     const einloom::Plan& plan, Lowering lowering) const {
  CallLayout layout{.compute_dtype = WorkingType(request.dtype),
                    .result_dtype = request.dtype,
                    .result_strides = RowMajorStrides(ShapeOf(expr, expr.output)),
                    .optimize_layout = request.options.optimize_layout,
                    .lowering = lowering};
  for (const Shape& shape : request.shapes)
    layout.operands.push_back({request.dtype, RowMajorStrides(shape)});
  return PrepareCall(expr, plan, layout, CurrentTarget());
}

// What a benchmark holds at once. It leaves out the gaps in views, which are charged later.
int64_t Contractions::BenchmarkBytes(const PlanRequest& request) {
  const Expression expr = ParseEinsum(request.subscripts, request.shapes);
  const double fixed = FixedBytes(expr, request.dtype);
  if (fixed > std::min(static_cast<double>(budget_.limit()), kMostDescribedBytes) ||
      std::ranges::count(expr.extents, 0) > 0)
    return 0;
  const einloom::Plan plan =
      plans_.Get(expr, request.dtype, request.options, CurrentContext()).plan;
  return std::min(static_cast<int64_t>(fixed) + PlainCall(request, expr, plan).charged_bytes(),
                  budget_.limit());
}

std::string Contractions::DescribeKernels(const PlanRequest& request, const Expression& expr,
                                          const einloom::Plan& plan) const {
  // A sliced program numbers its steps anew in each part, so show one slice of the whole tree.
  const Expression slice = OneSlice(expr, plan.sliced);
  const Lowering lowering = plan.sliced.empty() ? Lowering::kAgain : Lowering::kThorough;
  const int threads = CurrentTarget().threads;
  return fmt::format("kernels ({}, {} {}):\n{}", IsaName(target_.isa), threads,
                     threads == 1 ? "thread" : "threads",
                     DescribeKernelsOf(PlainCall(request, slice, {plan.path}, lowering).program,
                                       static_cast<int>(request.shapes.size())));
}

IntegerSubscripts ResolveLabels(const Subscripts& subscripts, std::span<const Shape> shapes) {
  return SubscriptsOf(ParseEinsum(subscripts, shapes));
}

}  // namespace einloom
