#include "engine/engine.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <limits>
#include <utility>

#include "engine/call_layout.h"
#include "engine/core/call_scope.h"
#include "engine/core/error.h"
#include "engine/core/memory_pool.h"
#include "engine/default_timeout.h"
#include "engine/domains.h"
#include "engine/einsum/cost.h"
#include "engine/einsum/drawing.h"
#include "engine/einsum/layout.h"
#include "engine/einsum/planner.h"
#include "engine/einsum/stablehlo.h"
#include "engine/models.h"
#include "engine/plan_cache.h"
#include "engine/ranges/analysis.h"
#include "engine/request_limits.h"
#include "engine/runtime/executor.h"
#include "engine/schedule_cache.h"
#include "engine/value/stored_code.h"

namespace einloom {
namespace {

constexpr int kMostThreads = 4096;
constexpr double kMostDescribedBytes = 0x1p56;  // Offsets stay well within 64 bits.
constexpr double kLongestBenchmarkSeconds = 3600;

std::string Environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set one.
  return value == nullptr ? "" : value;
}

Target TargetOf(const EngineOptions& options) {
  if (options.threads < 0 || options.threads > kMostThreads) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("the number of threads is {}; give 1 to {}, or 0 for every core",
                            options.threads, kMostThreads));
  }
  const Machine& machine = ThisMachine();
  return {ChooseIsa(options.max_isa.empty() ? Environment("EINLOOM_MAX_ISA") : options.max_isa),
          options.threads == 0 ? machine.cores : std::min(options.threads, machine.cores), machine};
}

EinsumTree TreeOf(const Expression& expr, const Plan& plan, const PlanOptions& options) {
  EinsumTree tree = BuildTree(expr, plan);
  if (options.optimize_layout) tree = OptimizeLayout(std::move(tree));
  return tree;
}

// Machine code shares the plans' store, and their one warning if that fails.
class CodeBesidePlans final : public value::CodeStore {
 public:
  explicit CodeBesidePlans(PlanCache& plans) : plans_(plans) {}

  std::optional<std::string> Get(std::string_view key) override {
    std::optional<std::string> code;
    plans_.TryStore([&](Store& store) { code = value::StoredCode(store).Get(key); });
    return code;
  }

  void Put(std::string_view key, std::string_view description, std::string_view code) override {
    plans_.TryStore([&](Store& store) { value::StoredCode(store).Put(key, description, code); });
  }

 private:
  PlanCache& plans_;
};

template <typename Work>
double SecondsOf(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

struct Engine::Impl {
  Impl(const EngineOptions& options, Engine& engine)
      : limits(Validated(options.limits)),
        target(TargetOf(options)),
        budget(options.memory_budget_bytes, options.max_queued),
        store_path(options.store_path),
        on_warning(options.on_warning),
        plans(options.store_path, options.on_warning, PlanCache::kDefaultMemoryBytes,
              {.most_bytes = options.max_store_bytes}),
        stored_code(plans),
        kernels({.store = &stored_code}),
        domains(options, target.threads, engine, kernels) {
    target.kernels = &kernels;
    target.budget_bytes = budget.limit();
    SetPoolCeiling(budget.limit());
  }

  PlanCache::Found FindPlan(const Expression& expr, DType dtype, const PlanOptions& options,
                            const CallContext& context) {
    PlanCache::Found found = plans.Get(expr, dtype, options, context);
    // A longer search may have replaced the plan that a schedule was made from.
    if (options.search_seconds != 0) schedules.Clear();
    return found;
  }

  PlanOptions WithinBudget(PlanOptions options) const {
    if (options.memory_limit_bytes == 0) options.memory_limit_bytes = budget.limit();
    return options;
  }

  std::shared_ptr<const PreparedCall> Prepare(const ContractRequest& request,
                                              const CallContext& context, bool& cached) {
    thread_local std::string key;
    key.clear();
    AppendCallKey(request, key);
    cached = true;
    if (request.options.search_seconds == 0) {
      if (auto call = schedules.Find(key)) return call;
    }
    std::string own_key = key;
    std::optional<Turn> turn;
    if (request.options.search_seconds == 0) {
      turn.emplace(scheduling, own_key, context);
      if (auto call = schedules.Find(own_key)) return call;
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
    if (!request.out) budget.CheckFits(ByteSize(layout.result_dtype, shape), "the result");

    const DType planned =
        ElementSize(layout.result_dtype) == 2 && layout.compute_dtype == DType::kFloat32
            ? layout.result_dtype
            : layout.compute_dtype;
    const PlanCache::Found found = FindPlan(expr, planned, WithinBudget(request.options), context);
    cached = found.cached;
    const EinsumTree tree = TreeOf(expr, found.plan, request.options);
    auto call = std::make_shared<const PreparedCall>(PreparedCall{
        MakeSchedule(expr, tree, layout, target, context), layout.result_dtype, std::move(shape)});
    CheckMemoryLimit(request, ByteSize(call->result_dtype, call->result_shape),
                     call->schedule.workspace_bytes);
    schedules.Insert(std::move(own_key), call);
    return call;
  }

  // For row-major operands of the plan's type.
  Schedule PlainSchedule(const PlanRequest& request, const Expression& expr, const EinsumTree& tree,
                         const CallContext& context) const {
    CallLayout layout{.compute_dtype = WorkingType(request.dtype),
                      .result_dtype = request.dtype,
                      .result_strides = RowMajorStrides(ShapeOf(expr, expr.output)),
                      .optimize_layout = request.options.optimize_layout};
    for (const Shape& shape : request.shapes)
      layout.operands.push_back({request.dtype, RowMajorStrides(shape)});
    return MakeSchedule(expr, tree, layout, target, context);
  }

  // What a benchmark holds at once. It leaves out the gaps in views, which are charged later.
  int64_t BenchmarkBytes(const PlanRequest& request, const CallContext& context) {
    const Expression expr = ParseEinsum(request.subscripts, request.shapes);
    const double fixed = FixedBytes(expr, request.dtype);
    if (fixed > std::min(static_cast<double>(budget.limit()), kMostDescribedBytes) ||
        std::ranges::count(expr.extents, 0) > 0)
      return 0;
    const einloom::Plan plan = plans.Get(expr, request.dtype, request.options, context).plan;
    const Schedule schedule =
        PlainSchedule(request, expr, TreeOf(expr, plan, request.options), context);
    return std::min(static_cast<int64_t>(fixed) + ChargedBytes(schedule), budget.limit());
  }

  std::string DescribeKernels(const PlanRequest& request, const Expression& expr,
                              const EinsumTree& tree, const CallContext& context) const {
    return fmt::format("kernels ({}, {} {}):\n{}", IsaName(target.isa), target.threads,
                       target.threads == 1 ? "thread" : "threads",
                       DescribeSchedule(PlainSchedule(request, expr, tree, context),
                                        static_cast<int>(request.shapes.size())));
  }

  compiler::Services ServicesForModels() {
    return {.target = target,
            .budget = &budget,
            .bodies = &domains.bodies(),
            .find_domain = [this](std::string_view name) { return domains.Find(name); },
            .find_plan =
                [this](const Expression& expr, DType dtype, const CallContext& context) {
                  return plans.Get(expr, dtype, WithinBudget({}), context).plan;
                }};
  }

  const Limits limits;
  Target target;
  MemoryBudget budget;
  const std::string store_path;
  const std::function<void(const std::string&)> on_warning;
  PlanCache plans;
  CodeBesidePlans stored_code;
  value::KernelCache kernels;
  ScheduleCache schedules;
  Turns scheduling;
  Domains domains;
};

Engine::Engine(const EngineOptions& options) : impl_(std::make_unique<Impl>(options, *this)) {}

Engine::~Engine() = default;

PlanResult Engine::Plan(const PlanRequest& request, const CallContext& context) {
  const CallScope scope(context, impl_->limits);
  const Expression expr = ParseWithinLimits(request.subscripts, request.shapes);
  PlanCache::Found found = impl_->FindPlan(expr, request.dtype, request.options, context);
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
    if (cost.peak_bytes <= std::min(static_cast<double>(budget().limit()), kMostDescribedBytes) &&
        std::ranges::find(expr.extents, 0) == expr.extents.end()) {
      result.drawing += impl_->DescribeKernels(request, expr, tree, context);
    }
  }
  if (request.format == PlanFormat::kDot) result.drawing = DrawDot(expr, tree, request.dtype);
  if (request.format == PlanFormat::kStableHlo) {
    result.drawing = ExportStableHlo(expr, tree, request.dtype);
  }
  return result;
}

ContractResult Engine::Contract(const ContractRequest& request, const CallContext& context) {
  const CallScope scope(context, impl_->limits);
  CheckTensors(request);
  bool cached = false;
  const std::shared_ptr<const PreparedCall> call = impl_->Prepare(request, context, cached);
  CheckFactors(request, call->result_dtype);
  const int64_t result_bytes = request.out ? 0 : ByteSize(call->result_dtype, call->result_shape);
  const Admission admission(budget(), result_bytes + ChargedBytes(call->schedule),
                            "the contraction", context);
  ContractResult result{request.out
                            ? *request.out
                            : AllocateTensor(call->result_dtype, call->result_shape, &budget()),
                        cached};

  const size_t count = request.operands.size();
  std::array<const void*, 16> few{};
  std::vector<const void*> many(count > few.size() ? count : 0);
  const std::span<const void*> operands(many.empty() ? few.data() : many.data(), count);
  for (size_t i = 0; i < count; ++i) operands[i] = request.operands[i].tensor.data;
  RunSchedule(call->schedule, {operands, result.tensor.data, {request.alpha, request.beta}},
              budget(), context);
  return result;
}

BenchmarkResult Engine::Benchmark(const BenchmarkRequest& request, const CallContext& context) {
  const CallScope scope(context, impl_->limits);
  if (!(request.min_seconds >= 0 && request.min_seconds <= kLongestBenchmarkSeconds)) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("a benchmark runs for 0 to {} seconds, not {}",
                            kLongestBenchmarkSeconds, request.min_seconds));
  }
  BenchmarkResult result{.seconds = std::numeric_limits<double>::infinity()};
  const PlanRequest planned{request.subscripts, request.shapes, request.dtype,
                            impl_->WithinBudget(request.options)};
  result.plan_seconds =
      SecondsOf([&] { result.multiply_adds = Plan(planned, context).multiply_adds; });
  const Shape shape = ResultShape(request.subscripts, request.shapes);
  budget().CheckFits(ByteSize(request.dtype, shape), "the result");
  const Admission admission(budget(), impl_->BenchmarkBytes(planned, context), "the benchmark",
                            context);
  ContractRequest call{.subscripts = request.subscripts,
                       .operands = RandomViews(request.subscripts, request.shapes, request.strides,
                                               request.dtype, 0, &budget(), context),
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

Registration Engine::CheckDomain(const v1::DomainSpec& spec, const CallContext& context) {
  const CallScope scope(context, impl_->limits);
  return impl_->domains.registry().Register(spec, /*check_only=*/true, context);
}

Registration Engine::RegisterDomain(const v1::DomainSpec& spec, const CallContext& context) {
  const CallScope scope(context, impl_->limits);
  Registration done = impl_->domains.registry().Register(spec, /*check_only=*/false, context);
  if (done.faults.empty()) return done;
  throw Error(ErrorCode::kInvalidArgument, fmt::to_string(fmt::join(done.faults, "\n")));
}

std::vector<DomainInfo> Engine::ListDomains() { return impl_->domains.registry().List(); }

RegisteredDomain Engine::GetDomain(const DomainRef& domain) { return impl_->domains.Get(domain); }

int64_t Engine::RemoveDomain(const std::string& name) {
  return impl_->domains.registry().Remove(name);
}

DomainExport Engine::ExportDomain(const std::string& name) {
  return impl_->domains.registry().Export(name);
}

DomainImport Engine::ImportDomain(const DomainExport& domain, const CallContext& context) {
  const CallScope scope(context, impl_->limits);
  return impl_->domains.registry().Import(domain, context);
}

InferResult Engine::Infer(const InferRequest& request, const CallContext& context) {
  const CallScope scope(context, impl_->limits);
  return impl_->domains.Infer(request, context);
}

GenerateResult Engine::Generate(const GenerateRequest& request, const CallContext& context) {
  const CallScope scope(context, impl_->limits);
  context.ThrowIfStopped();
  return impl_->domains.Generate(request);
}

CallResult Engine::Call(const CallRequest& request, const CallContext& context) {
  const CallScope scope(context, impl_->limits);
  return impl_->domains.Call(request, context);
}

std::shared_ptr<const LoadedModel> Engine::LoadModel(const ModelSource& source,
                                                     const CallContext& context) {
  const CallScope scope(context, impl_->limits);
  return PrepareModel(source, impl_->ServicesForModels(), impl_->domains.default_timeout_seconds(),
                      context);
}

OptimizedModel Engine::OptimizeModel(const ModelSource& source, const RewriteOptions& options,
                                     const CallContext& context) {
  const CallScope scope(context, impl_->limits);
  return RewriteModel(source, options, impl_->ServicesForModels(),
                      impl_->domains.default_timeout_seconds(), context);
}

AbstractResult Engine::Abstract(const AbstractRequest& request, const CallContext& context) {
  const CallScope scope(context, impl_->limits);
  CheckSize(request);
  return WithinDefaultTimeout("the query", impl_->domains.default_timeout_seconds(), context,
                              [&](const CallContext& limited) {
                                return ranges::AnswerQuery(request, impl_->ServicesForModels(),
                                                           limited);
                              });
}

AnalysedModel Engine::AnalyseRanges(const ModelSource& source, const RangesRequest& request,
                                    const CallContext& context) {
  const CallScope scope(context, impl_->limits);
  CheckSize(request);
  return FindRanges(source, request, impl_->ServicesForModels(),
                    impl_->domains.default_timeout_seconds(), context);
}

void Engine::SetBody(const std::string& domain, const std::string& op, ops::NodeFactory factory) {
  impl_->domains.bodies().SetBody(domain, op, std::move(factory));
}

std::vector<CacheEntry> Engine::ListCache() { return impl_->plans.List(); }

int64_t Engine::ClearCache() {
  impl_->schedules.Clear();
  impl_->kernels.Clear();
  return impl_->plans.Clear();
}

EngineStatus Engine::Status() {
  const value::KernelCacheStats kernels = impl_->kernels.stats();
  return {.version = Version(),
          .isa = std::string(IsaName(impl_->target.isa)),
          .threads = impl_->target.threads,
          .memory_used_bytes = budget().used(),
          .memory_budget_bytes = budget().limit(),
          .queued = budget().queued(),
          .plans_made = impl_->plans.searches(),
          .kernels_compiled = kernels.compiled,
          .kernels_loaded = kernels.loaded,
          .plans_cached = impl_->plans.size(),
          .code_bytes = kernels.bytes,
          .store_bytes = StoreFileBytes(impl_->store_path)};
}

void Engine::OpenStore() {
  const auto warn = [this](const std::string& message) {
    if (impl_->on_warning) impl_->on_warning(message);
  };
  if (impl_->store_path.empty()) warn("there is no store, so domains are lost when this ends");
  if (!impl_->plans.OpenStore()) return;
  // One such row is no reason to withhold the rest, and an import can mend it.
  for (const DomainKey& key : impl_->domains.registry().FindDamaged()) {
    warn(fmt::format("version {} of the domain {} is damaged in the store", key.version, key.name));
  }
}

MemoryBudget& Engine::budget() { return impl_->budget; }

std::string DefaultStorePath() {
  if (std::string path = Environment("EINLOOM_STORE"); !path.empty()) return path;
  std::string folder = Environment("XDG_DATA_HOME");
  // The XDG specification has a relative path ignored.
  if (!folder.starts_with('/')) {
    const std::string home = Environment("HOME");
    if (home.empty()) return "";
    folder = home + "/.local/share";
  }
  return folder + "/einloom/store.db";
}

Shape ResultShape(const Subscripts& subscripts, const std::vector<Shape>& shapes) {
  const Expression expr = ParseEinsum(subscripts, shapes);
  return ShapeOf(expr, expr.output);
}

CallContext WithTimeout(CallContext context, double seconds) {
  using Clock = std::chrono::steady_clock;
  // The clock would overflow after some centuries.
  const auto timeout = std::min<std::chrono::duration<double>>(
      std::chrono::years(1), std::chrono::duration<double>(seconds));
  context.deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(timeout);
  return context;
}

std::string Version() { return EINLOOM_VERSION; }

}  // namespace einloom
