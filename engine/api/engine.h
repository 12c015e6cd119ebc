// The service in this process: a facade that joins the planner, the back end, the registry and the
// store. Tensors are handed over without a copy.
#ifndef ENGINE_API_ENGINE_H_
#define ENGINE_API_ENGINE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/export.h"
#include "base/limits.h"
#include "engine/api/service.h"
#include "engine/core/machine.h"
#include "engine/core/shape.h"
#include "engine/einsum/subscripts.h"
#include "engine/ops/node_factory.h"

namespace einloom {

struct EngineOptions {
  std::string store_path;           // Empty keeps everything in memory. See DefaultStorePath.
  int threads = 0;                  // For each request. 0 means every core that we may use.
  int64_t memory_budget_bytes = 0;  // 0 means four fifths of the machine's memory.
  // The widest instruction set to use: "avx512", "avx2" or "baseline". Empty means the value of
  // EINLOOM_MAX_ISA, or else no cap.
  std::string max_isa;
  // Told of trouble that doesn't stop the work, such as a store that can't be written.
  std::function<void(const std::string&)> on_warning;
  // For a Call or a model's run that has no deadline, since a body or a Loop may never end.
  double default_timeout_seconds = 60;
  int64_t max_queued = 64;  // The requests that may wait for memory that others are using.
  // For plans and machine code. Domains are not counted.
  int64_t max_store_bytes = int64_t{1} << 30;
  Limits limits;
  std::optional<Machine> machine;  // The cores and caches to plan for, in place of this one's.
  // If false, a plan that is found sooner than it could be read is never looked up or kept.
  bool keeps_quick_plans = true;
};

class EINLOOM_EXPORT Engine final : public Service {
 public:
  explicit Engine(const EngineOptions& options = {});
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() override;

  PlanResult Plan(const PlanRequest& request, const CallContext& context = {}) override;
  ContractResult Contract(const ContractRequest& request, const CallContext& context = {}) override;
  BenchmarkResult Benchmark(const BenchmarkRequest& request,
                            const CallContext& context = {}) override;
  Registration CheckDomain(const v1::DomainSpec& spec, const CallContext& context = {}) override;
  Registration RegisterDomain(const v1::DomainSpec& spec, const CallContext& context = {}) override;
  std::vector<DomainInfo> ListDomains() override;
  RegisteredDomain GetDomain(const DomainRef& domain) override;
  int64_t RemoveDomain(const std::string& name) override;
  DomainExport ExportDomain(const std::string& name) override;
  DomainImport ImportDomain(const DomainExport& domain, const CallContext& context = {}) override;
  InferResult Infer(const InferRequest& request, const CallContext& context = {}) override;
  GenerateResult Generate(const GenerateRequest& request, const CallContext& context = {}) override;
  CallResult Call(const CallRequest& request, const CallContext& context = {}) override;
  std::shared_ptr<const LoadedModel> LoadModel(const ModelSource& source,
                                               const CallContext& context = {}) override;
  OptimizedModel OptimizeModel(const ModelSource& source, const RewriteOptions& options,
                               const CallContext& context = {}) override;
  AbstractResult Abstract(const AbstractRequest& request, const CallContext& context = {}) override;
  CompiledCode Compile(const CompileRequest& request, const CallContext& context = {}) override;
  AnalysedModel AnalyseRanges(const ModelSource& source, const RangesRequest& request,
                              const CallContext& context = {}) override;
  std::vector<CacheEntry> ListCache() override;
  int64_t ClearCache() override;
  ServiceStatus Status() override;
  MemoryBudget& budget() override;

  // As LoadModel, for a caller that may have to hand the model on once its files are gone.
  KeptModel LoadAndKeepModel(const ModelSource& source, const CallContext& context = {});

  // Ends the work that goes on between calls, for a process that exits with this Engine alive.
  void FinishBackgroundWork();

  // Makes a code node the body of every version of an operator, for as long as this Engine lives.
  // The node and the engine must share one copy of the Value library, so link einloom::engine.
  EINLOOM_STATIC_ONLY void SetBody(const std::string& domain, const std::string& op,
                                   ops::NodeFactory factory);

  // Checks the whole store, and then creates or migrates it. Throws Error (kUnavailable), leaving
  // it as it is, if it is damaged, newer or has another fault that lasts until someone mends it. A
  // full disk or a lock may pass, so they only bring a warning.
  void OpenStore();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// $EINLOOM_STORE, or else a file under the XDG data folder. Empty if there is no home folder.
EINLOOM_EXPORT std::string DefaultStorePath();

// Seeded random operands, scaled so that contracting them neither overflows nor underflows.
EINLOOM_EXPORT std::vector<Operand> RandomOperands(const Subscripts& subscripts,
                                                   const std::vector<Shape>& shapes, DType dtype,
                                                   uint64_t seed, MemoryBudget* budget = nullptr,
                                                   const CallContext& context = {});

// The same as views with these strides, or row-major if there are none. The gaps between a view's
// elements are allocated, filled and charged too.
EINLOOM_EXPORT std::vector<Operand> RandomViews(const Subscripts& subscripts,
                                                const std::vector<Shape>& shapes,
                                                const std::vector<Strides>& strides, DType dtype,
                                                uint64_t seed, MemoryBudget* budget = nullptr,
                                                const CallContext& context = {});

// Throws Error (kInvalidArgument) if the expression doesn't suit the shapes.
EINLOOM_EXPORT Shape ResultShape(const Subscripts& subscripts, const std::vector<Shape>& shapes);

// `context` with a deadline that many seconds from now, or a year at most.
EINLOOM_EXPORT CallContext WithTimeout(CallContext context, double seconds);

// Such as "0.1.0".
EINLOOM_EXPORT std::string Version();

// Gives the system the memory that is kept for reuse, and returns how many bytes that was.
EINLOOM_EXPORT int64_t ReleaseMemory();

// The same contraction with an output and no ellipsis. Its labels are numbered from 0, and an axis
// that broadcasts has one of its own. Throws Error (kInvalidArgument) as a contraction would.
EINLOOM_EXPORT IntegerSubscripts ResolveLabels(const Subscripts& subscripts,
                                               std::span<const Shape> shapes);

}  // namespace einloom

#endif  // ENGINE_API_ENGINE_H_
