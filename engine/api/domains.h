// The part of the facade that serves domains: it joins the registry to the generator, and an
// operator's rule to whatever computes its results. Its methods are Engine's. Thread-safe.
#ifndef ENGINE_API_DOMAINS_H_
#define ENGINE_API_DOMAINS_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/api/domain_requests.h"
#include "engine/api/engine.h"
#include "engine/model/services.h"
#include "engine/ops/call.h"
#include "engine/registry/registry.h"

namespace einloom {

class Domains {
 public:
  // `engine` runs contractions and has the budget. It and `kernels` must outlive this.
  Domains(const EngineOptions& options, int threads, Engine& engine, value::KernelCache& kernels);

  registry::Registry& registry() { return registry_; }
  ops::BodyRunner& bodies() { return bodies_; }
  double default_timeout_seconds() const { return default_timeout_seconds_; }

  // The latest version, or null if no domain has this name.
  std::shared_ptr<const registry::Domain> Find(std::string_view name);
  RegisteredDomain Get(const DomainRef& ref);
  InferResult Infer(const InferRequest& request, const CallContext& context);
  GenerateResult Generate(const GenerateRequest& request);
  CallResult Call(const CallRequest& request, const model::Services& services,
                  const CallContext& context);

 private:
  CallResult Repeat(const CallRequest& request, const model::Services& services,
                    const CallContext& context);
  std::vector<Tensor> Run(const CallRequest& request, const model::Services& services,
                          const CallContext& context);

  const double default_timeout_seconds_;
  const int threads_;
  Engine& engine_;
  registry::Registry registry_;
  ops::BodyRunner bodies_;
};

}  // namespace einloom

#endif  // ENGINE_API_DOMAINS_H_
