// The Client that owns an Engine and calls it directly.
#include <memory>

#include "client/cpp/client.h"

namespace einloom {
namespace {

class EmbeddedClient final : public Client {
 public:
  explicit EmbeddedClient(const EngineOptions& options) : engine_(options) {}

  PlanResult Plan(const PlanRequest& request, const CallContext& context) override {
    return engine_.Plan(request, context);
  }
  ContractResult Contract(const ContractRequest& request, const CallContext& context) override {
    return engine_.Contract(request, context);
  }
  BenchmarkResult Benchmark(const BenchmarkRequest& request, const CallContext& context) override {
    return engine_.Benchmark(request, context);
  }
  Registration CheckDomain(const v1::DomainSpec& spec, const CallContext& context) override {
    return engine_.CheckDomain(spec, context);
  }
  Registration RegisterDomain(const v1::DomainSpec& spec, const CallContext& context) override {
    return engine_.RegisterDomain(spec, context);
  }
  std::vector<DomainInfo> ListDomains() override { return engine_.ListDomains(); }
  RegisteredDomain GetDomain(const DomainRef& domain) override { return engine_.GetDomain(domain); }
  int64_t RemoveDomain(const std::string& name) override { return engine_.RemoveDomain(name); }
  DomainExport ExportDomain(const std::string& name) override { return engine_.ExportDomain(name); }
  DomainImport ImportDomain(const DomainExport& domain, const CallContext& context) override {
    return engine_.ImportDomain(domain, context);
  }
  InferResult Infer(const InferRequest& request, const CallContext& context) override {
    return engine_.Infer(request, context);
  }
  GenerateResult Generate(const GenerateRequest& request) override {
    return engine_.Generate(request);
  }
  CallResult Call(const CallRequest& request, const CallContext& context) override {
    return engine_.Call(request, context);
  }
  std::shared_ptr<const LoadedModel> LoadModel(const ModelSource& source,
                                               const CallContext& context) override {
    return engine_.LoadModel(source, context);
  }
  OptimizedModel OptimizeModel(const ModelSource& source, const RewriteOptions& options,
                               const CallContext& context) override {
    return engine_.OptimizeModel(source, options, context);
  }
  AbstractResult Abstract(const AbstractRequest& request, const CallContext& context) override {
    return engine_.Abstract(request, context);
  }
  AnalysedModel AnalyseRanges(const ModelSource& source, const RangesRequest& request,
                              const CallContext& context) override {
    return engine_.AnalyseRanges(source, request, context);
  }
  std::vector<CacheEntry> ListCache() override { return engine_.ListCache(); }
  int64_t ClearCache() override { return engine_.ClearCache(); }
  ServiceStatus Status() override { return {engine_.Status()}; }
  MemoryBudget& budget() override { return engine_.budget(); }

 private:
  Engine engine_;
};

}  // namespace

std::unique_ptr<Client> MakeEmbeddedClient(const EngineOptions& options) {
  return std::make_unique<EmbeddedClient>(options);
}

}  // namespace einloom
