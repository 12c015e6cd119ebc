// The part of the facade that serves domains: it joins the registry to the generator, and runs
// an operator as a model of one node. Its methods are Engine's. Thread-safe.
#ifndef ENGINE_API_DOMAINS_H_
#define ENGINE_API_DOMAINS_H_

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/lru_cache.h"
#include "engine/api/domain_requests.h"
#include "engine/api/engine.h"
#include "engine/model/services.h"
#include "engine/ops/call.h"
#include "engine/registry/registry.h"

namespace einloom {

// A graph of one node, which has no inputs or outputs yet.
graph::Graph GraphOfUse(const OperatorUse& use);

class Domains {
 public:
  explicit Domains(const EngineOptions& options);

  registry::Registry& registry() { return registry_; }
  ops::Bodies& bodies() { return bodies_; }
  double default_timeout_seconds() const { return default_timeout_seconds_; }

  // The latest version, or null if no domain has this name.
  std::shared_ptr<const registry::Domain> Find(std::string_view name);
  RegisteredDomain Get(const DomainRef& ref);
  InferResult Infer(const InferRequest& request);
  GenerateResult Generate(const GenerateRequest& request);
  CallResult Call(const CallRequest& request, const model::Services& services);

 private:
  // The shapes of an operator's last call, and the axes that have changed between its calls.
  struct Met {
    std::vector<Shape> shapes;
    std::vector<uint64_t> open;
  };
  static constexpr int64_t kMostMet = 1024;

  std::vector<uint64_t> OpenAxes(const CallRequest& request);
  CallResult Repeat(const CallRequest& request, const model::Services& services);
  CallResult Run(const CallRequest& request, DumpStage dump, model::Services services);

  const double default_timeout_seconds_;
  registry::Registry registry_;
  ops::Bodies bodies_;
  std::mutex mutex_;  // Guards `met_`.
  LruCache<Met> met_{kMostMet};
};

}  // namespace einloom

#endif  // ENGINE_API_DOMAINS_H_
