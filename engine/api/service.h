// The service as a C++ program sees it. An Engine gives it in this process, to the CLI, Python and
// the daemon, and a client gives it from a daemon. Both give the same results and throw the same
// Errors. Every method is thread-safe.
#ifndef ENGINE_API_SERVICE_H_
#define ENGINE_API_SERVICE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/cancellation.h"
#include "base/export.h"
#include "engine/api/analysed_model.h"
#include "engine/api/compile_request.h"
#include "engine/api/domain_requests.h"
#include "engine/api/loaded_model.h"
#include "engine/api/optimized_model.h"
#include "engine/api/status.h"
#include "engine/contract/requests.h"
#include "engine/core/memory_budget.h"

namespace einloom {

class EINLOOM_EXPORT Service {
 public:
  virtual ~Service() = default;

  virtual PlanResult Plan(const PlanRequest& request, const CallContext& context = {}) = 0;
  virtual ContractResult Contract(const ContractRequest& request,
                                  const CallContext& context = {}) = 0;
  virtual BenchmarkResult Benchmark(const BenchmarkRequest& request,
                                    const CallContext& context = {}) = 0;

  // Both find the spec's faults, a name or id that another domain has, and opcodes that would
  // change. CheckDomain returns them all and writes nothing. RegisterDomain throws them
  // (kInvalidArgument), one a line; when it returns, the domain is on the disk.
  virtual Registration CheckDomain(const v1::DomainSpec& spec, const CallContext& context = {}) = 0;
  virtual Registration RegisterDomain(const v1::DomainSpec& spec,
                                      const CallContext& context = {}) = 0;
  virtual std::vector<DomainInfo> ListDomains() = 0;
  virtual RegisteredDomain GetDomain(const DomainRef& domain) = 0;
  // Returns how many versions it deleted.
  virtual int64_t RemoveDomain(const std::string& name) = 0;
  virtual DomainExport ExportDomain(const std::string& name) = 0;
  // Adds the versions that the store lacks, all or none. Throws Error (kInvalidArgument) for a
  // fault in the export, or a conflict with what is registered.
  virtual DomainImport ImportDomain(const DomainExport& domain,
                                    const CallContext& context = {}) = 0;

  virtual InferResult Infer(const InferRequest& request, const CallContext& context = {}) = 0;
  virtual GenerateResult Generate(const GenerateRequest& request,
                                  const CallContext& context = {}) = 0;
  virtual CallResult Call(const CallRequest& request, const CallContext& context = {}) = 0;

  // Throws Error (kInvalidArgument) for a wrong model, or one with operators that can't run. The
  // model keeps the versions that its domains have now; one that uses none needs no store.
  virtual std::shared_ptr<const LoadedModel> LoadModel(const ModelSource& source,
                                                       const CallContext& context = {}) = 0;

  // Rewrites the model's Einsum nodes, and keeps all else, operators that can't run here included.
  // Throws Error (kInvalidArgument) for a wrong model. The result must not outlive the service.
  virtual OptimizedModel OptimizeModel(const ModelSource& source, const RewriteOptions& options,
                                       const CallContext& context = {}) = 0;

  // Bounds the outputs of a small graph, for all inputs in the given sets.
  virtual AbstractResult Abstract(const AbstractRequest& request,
                                  const CallContext& context = {}) = 0;

  // Finds whether the model can give NaN or Inf. An operator that can't run is a finding, and not
  // an error. The result must not outlive the service.
  virtual AnalysedModel AnalyseRanges(const ModelSource& source, const RangesRequest& request,
                                      const CallContext& context = {}) = 0;

  // Gives machine code that runs without einloom. Throws Error (kInvalidArgument) for a node that
  // can't be compiled ahead of time, and names it. The result must not outlive the service.
  virtual CompiledCode Compile(const CompileRequest& request, const CallContext& context = {}) = 0;

  // The cache has plans and machine code, and no domains.
  virtual std::vector<CacheEntry> ListCache() = 0;
  // Returns how many entries it removed.
  virtual int64_t ClearCache() = 0;

  virtual ServiceStatus Status() = 0;

  // Makes one piece of work of the calls that `work` makes on this thread. A daemon then treats the
  // models that it loads as its transfers, so they must not outlive it. If that daemon makes it
  // wait for memory, `work` is ended by an Error, which it must let pass, and is called again.
  virtual void AsOnePiece(const CallContext& /*context*/, const std::function<void()>& work) {
    work();
  }

  // The budget of this process. Results are charged to it, and callers charge the tensors that they
  // load.
  virtual MemoryBudget& budget() = 0;
};

}  // namespace einloom

#endif  // ENGINE_API_SERVICE_H_
