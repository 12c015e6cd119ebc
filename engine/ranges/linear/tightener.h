// Decides where linear bounds are worth their cost. Nothing is done until intervals fail to clear a
// primitive. Then what leads to it is bounded again, from the earliest on and at most once each,
// within a limit on the work of the whole walk.
#ifndef ENGINE_RANGES_LINEAR_TIGHTENER_H_
#define ENGINE_RANGES_LINEAR_TIGHTENER_H_

#include <functional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "engine/core/memory_budget.h"
#include "engine/ranges/linear/steps.h"
#include "engine/ranges/terms/bound_primitive.h"

namespace einloom::ranges::linear {

// The bounds that it may improve, which are those of all runs.
struct Store {
  Premises premises;
  // Whether no suspect has widened the primitive's bounds.
  std::function<bool(const ops::Primitive&)> is_unspoilt;
  std::function<void(const ops::Primitive&, AbstractTensor)> replace;
};

class Tightener {
 public:
  Tightener(Store store, MemoryBudget& budget);

  // Each primitive, once it has been bounded. It may replace the bounds of that and earlier ones.
  void Review(const ops::Primitive& primitive);

  bool HasTightened(const ops::Primitive& primitive) const {
    return tightened_at_.contains(&primitive);
  }

 private:
  bool IsClear(const ops::Primitive& primitive) const;
  bool IsFirstSuspect(const ops::Primitive& primitive) const;
  bool Mixes(const ops::Primitive& primitive);
  std::vector<const ops::Primitive*> WayTo(const ops::Primitive& suspect);
  bool IsPromising(const ops::Primitive& suspect, const std::vector<const ops::Primitive*>& way);
  void Narrow(const ops::Primitive& primitive, const AbstractTensor& bounds);
  void CatchUp(const ops::Primitive& primitive);
  void Clear(const ops::Primitive& suspect);

  const Store store_;
  MemoryBudget& budget_;
  Steps steps_;
  std::unordered_set<const ops::Primitive*> revisited_;
  // What `latest_` was at the time.
  std::unordered_map<const ops::Primitive*, uint64_t> tightened_at_;
  uint64_t latest_ = 0;  // The greatest serial that has been reviewed.
  double spent_ = 0;
  double wasted_ = 0;  // On suspects that stayed.
};

}  // namespace einloom::ranges::linear

#endif  // ENGINE_RANGES_LINEAR_TIGHTENER_H_
