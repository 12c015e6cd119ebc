#include "engine/api/engine.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/call_scope.h"
#include "base/refuse.h"
#include "base/text.h"
#include "engine/api/compile_ahead.h"
#include "engine/api/contractions.h"
#include "engine/api/default_timeout.h"
#include "engine/api/domains.h"
#include "engine/api/models.h"
#include "engine/api/request_limits.h"
#include "engine/contract/plan_cache.h"
#include "engine/core/affinity.h"
#include "engine/core/background.h"
#include "engine/core/float_mode.h"
#include "engine/core/memory_pool.h"
#include "engine/ranges/query/query.h"
#include "engine/value/stored_code.h"

namespace einloom {
namespace {

constexpr int kMostThreads = 4096;

Target TargetOf(const EngineOptions& options) {
  if (options.threads < 0 || options.threads > kMostThreads) {
    Refuse("the number of threads is {}; give 1 to {}, or 0 for every core", options.threads,
           kMostThreads);
  }
  Machine machine = options.machine.value_or(ThisMachine());
  if (!options.machine) machine.cores = CoresOfProcess();
  return {ChooseIsa(options.max_isa.empty() ? Environment("EINLOOM_MAX_ISA") : options.max_isa),
          options.threads == 0 ? machine.cores : std::min(options.threads, machine.cores), machine};
}

// For a request whose results are proved or kept, and so can't depend on the caller's float mode.
struct StandardScope {
  CallScope call;
  FloatModeScope mode = {};
};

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

}  // namespace

struct Engine::Impl {
  explicit Impl(const EngineOptions& options)
      : limits(Validated(options.limits)),
        target(TargetOf(options)),
        budget(options.memory_budget_bytes, options.max_queued),
        store_path(options.store_path),
        on_warning(options.on_warning),
        plans(options.store_path, options.on_warning, PlanCache::kDefaultMemoryBytes,
              {.most_bytes = options.max_store_bytes}, target.threads),
        stored_code(plans),
        kernels(
            {.store = &stored_code, .max_vector_bytes = static_cast<int>(VectorBytes(target.isa))}),
        contractions(target, budget, plans),
        domains(options) {
    target.kernels = &kernels;
    target.budget_bytes = budget.limit();
    target.dots = DotProductsOf(target.isa);
    target.background = &background;
    if (!options.keeps_quick_plans) plans.SkipQuickPlans();
    SetPoolCeiling(budget.limit());
  }

  model::Services ServicesForModels() {
    Target of_models = contractions.CurrentTarget();
    of_models.dots.bfloat16 = false;  // The proofs of ranges count on subnormal numbers.
    return {.target = of_models,
            .budget = &budget,
            .bodies = &domains.bodies(),
            .find_domain = [this](std::string_view name) { return domains.Find(name); },
            .find_plan =
                [this](const Expression& expr, DType dtype, const PlanOptions& options) {
                  return plans.Get(expr, dtype, options, CurrentContext()).plan;
                },
            .checks_accesses = !Environment("EINLOOM_TEST_CHECK_ACCESSES").empty()};
  }

  const Limits limits;
  Target target;
  MemoryBudget budget;
  const std::string store_path;
  const std::function<void(const std::string&)> on_warning;
  PlanCache plans;
  CodeBesidePlans stored_code;
  value::KernelCache kernels;
  Contractions contractions;
  Domains domains;
  Background background;  // Last, since its jobs use the others.
};

Engine::Engine(const EngineOptions& options) : impl_(std::make_unique<Impl>(options)) {}

Engine::~Engine() = default;

PlanResult Engine::Plan(const PlanRequest& request, const CallContext& context) {
  const CallScope scope(context, impl_->limits);
  return impl_->contractions.Plan(request);
}

ContractResult Engine::Contract(const ContractRequest& request, const CallContext& context) {
  const CallScope scope(context, impl_->limits);
  return impl_->contractions.Contract(request);
}

BenchmarkResult Engine::Benchmark(const BenchmarkRequest& request, const CallContext& context) {
  const CallScope scope(context, impl_->limits);
  return impl_->contractions.Benchmark(request);
}

Registration Engine::CheckDomain(const v1::DomainSpec& spec, const CallContext& context) {
  const StandardScope scope{CallScope(context, impl_->limits)};
  return impl_->domains.registry().Register(spec, /*check_only=*/true);
}

Registration Engine::RegisterDomain(const v1::DomainSpec& spec, const CallContext& context) {
  const StandardScope scope{CallScope(context, impl_->limits)};
  Registration done = impl_->domains.registry().Register(spec, /*check_only=*/false);
  if (done.faults.empty()) return done;
  Refuse(fmt::to_string(fmt::join(done.faults, "\n")));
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
  const StandardScope scope{CallScope(context, impl_->limits)};
  return impl_->domains.registry().Import(domain);
}

InferResult Engine::Infer(const InferRequest& request, const CallContext& context) {
  const StandardScope scope{CallScope(context, impl_->limits)};
  return impl_->domains.Infer(request);
}

GenerateResult Engine::Generate(const GenerateRequest& request, const CallContext& context) {
  const StandardScope scope{CallScope(context, impl_->limits)};
  context.ThrowIfStopped();
  return impl_->domains.Generate(request);
}

CallResult Engine::Call(const CallRequest& request, const CallContext& context) {
  const CallScope scope(context, impl_->limits);
  return impl_->domains.Call(request, impl_->ServicesForModels());
}

std::shared_ptr<const LoadedModel> Engine::LoadModel(const ModelSource& source,
                                                     const CallContext& context) {
  return LoadAndKeepModel(source, context).loaded;
}

KeptModel Engine::LoadAndKeepModel(const ModelSource& source, const CallContext& context) {
  const StandardScope scope{CallScope(context, impl_->limits)};
  return PrepareModel(source, impl_->ServicesForModels(), impl_->domains.default_timeout_seconds());
}

OptimizedModel Engine::OptimizeModel(const ModelSource& source, const RewriteOptions& options,
                                     const CallContext& context) {
  const StandardScope scope{CallScope(context, impl_->limits)};
  return RewriteModel(source, options, impl_->ServicesForModels(),
                      impl_->domains.default_timeout_seconds());
}

AbstractResult Engine::Abstract(const AbstractRequest& request, const CallContext& context) {
  const StandardScope scope{CallScope(context, impl_->limits)};
  CheckSize(request);
  return WithinDefaultTimeout("the query", impl_->domains.default_timeout_seconds(), [&] {
    return ranges::AnswerQuery(request, impl_->ServicesForModels());
  });
}

AnalysedModel Engine::AnalyseRanges(const ModelSource& source, const RangesRequest& request,
                                    const CallContext& context) {
  const StandardScope scope{CallScope(context, impl_->limits)};
  CheckSize(request);
  return FindRanges(source, request, impl_->ServicesForModels(),
                    impl_->domains.default_timeout_seconds());
}

CompiledCode Engine::Compile(const CompileRequest& request, const CallContext& context) {
  const StandardScope scope{CallScope(context, impl_->limits)};
  return CompileAhead(request, impl_->domains, impl_->ServicesForModels());
}

void Engine::FinishBackgroundWork() { impl_->background.Close(); }

void Engine::SetBody(const std::string& domain, const std::string& op, ops::NodeFactory factory) {
  impl_->domains.bodies().SetBody(domain, op, std::move(factory));
}

std::vector<CacheEntry> Engine::ListCache() { return impl_->plans.List(); }

int64_t Engine::ClearCache() {
  impl_->contractions.ForgetPrograms();
  impl_->kernels.Clear();
  return impl_->plans.Clear();
}

ServiceStatus Engine::Status() {
  const value::KernelCacheStats kernels = impl_->kernels.stats();
  return {.version = Version(),
          .isa = std::string(IsaName(impl_->target.isa)),
          .threads = ThreadsOr(impl_->target.threads),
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

int64_t ReleaseMemory() {
  const int64_t bytes = PooledBytes();
  ReleasePooledMemory();
  return bytes;
}

std::string Version() { return EINLOOM_VERSION; }

}  // namespace einloom
