// What the compiler needs from the engine around it.
#ifndef ENGINE_MODEL_SERVICES_H_
#define ENGINE_MODEL_SERVICES_H_

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "base/cancellation.h"
#include "engine/core/memory_budget.h"
#include "engine/einsum/expression.h"
#include "engine/einsum/plan.h"
#include "engine/exec/step_kernel.h"

namespace einloom::registry {
class Domain;
struct Inference;
}  // namespace einloom::registry

namespace einloom::ops {
class Bodies;
}

namespace einloom::model {

// The latest version of a user's domain, or null if none has this name.
using DomainFinder = std::function<std::shared_ptr<const registry::Domain>(std::string_view name)>;

struct Services {
  Target target;  // Its cache of kernels is not null.
  MemoryBudget* budget = nullptr;
  const ops::Bodies* bodies = nullptr;
  DomainFinder find_domain;
  std::function<Plan(const Expression&, DType, const PlanOptions&)> find_plan;
  bool checks_accesses = false;  // Whether fused kernels check their indices, for testing.
};

}  // namespace einloom::model

#endif  // ENGINE_MODEL_SERVICES_H_
