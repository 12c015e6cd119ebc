// The part of Engine that plans, runs and times einsums. It joins the caches of plans and of
// programs to the runtime. Thread-safe.
#ifndef ENGINE_API_CONTRACTIONS_H_
#define ENGINE_API_CONTRACTIONS_H_

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "base/shared_cache.h"
#include "engine/contract/plan_cache.h"
#include "engine/contract/prepared_call.h"
#include "engine/contract/requests.h"
#include "engine/core/memory_budget.h"

namespace einloom {

class Contractions {
 public:
  // The arguments must outlive it.
  Contractions(const Target& target, MemoryBudget& budget, PlanCache& plans);

  PlanResult Plan(const PlanRequest& request);
  ContractResult Contract(const ContractRequest& request);
  BenchmarkResult Benchmark(const BenchmarkRequest& request);

  // With the threads that a request has now.
  Target CurrentTarget() const;

  void ForgetPrograms() { programs_.Clear(); }

 private:
  struct KeptCall {
    PreparedCall call;
    // Until it is prepared again. Only the call that takes it to 0 does that.
    mutable std::atomic<int64_t> runs_left;
  };

  PlanCache::Found FindPlan(const Expression& expr, DType dtype, const PlanOptions& options);
  PlanCache::Found FindPlanToShow(const Expression& expr, const PlanRequest& request);
  // Returns nothing if the request needs wide numbers, and `is_wide` is false.
  std::optional<ContractResult> TryContract(const ContractRequest& request, bool is_wide);
  std::shared_ptr<const KeptCall> Prepare(const ContractRequest& request, bool is_wide,
                                          bool& cached);
  PreparedCall PlainCall(const PlanRequest& request, const Expression& expr,
                         const einloom::Plan& plan, Lowering lowering = Lowering::kThorough) const;
  int64_t BenchmarkBytes(const PlanRequest& request);
  std::string DescribeKernels(const PlanRequest& request, const Expression& expr,
                              const einloom::Plan& plan) const;

  const Target& target_;
  MemoryBudget& budget_;
  PlanCache& plans_;
  // So that a repeated call is neither parsed nor planned. They are weighed in bytes.
  SharedCache<KeptCall> programs_;
};

}  // namespace einloom

#endif  // ENGINE_API_CONTRACTIONS_H_
