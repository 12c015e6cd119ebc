// The bounds of the Terms that a walk through a graph makes. Each has two: those of all runs, and
// those of the runs in which no earlier node made NaN or Inf. The first are what is reported, and
// the second tell a first cause from what follows from it. Until a node is suspect they are one.
#ifndef ENGINE_RANGES_TERMS_TERM_BOUNDS_H_
#define ENGINE_RANGES_TERMS_TERM_BOUNDS_H_

#include <array>
#include <memory>
#include <unordered_map>
#include <vector>

#include "engine/core/memory_budget.h"
#include "engine/ranges/linear/tightener.h"
#include "engine/ranges/terms/bound_primitive.h"

namespace einloom::ranges {

enum Runs : uint8_t { kAllRuns, kUnspoiltRuns };
inline constexpr std::array kBothRuns = {kAllRuns, kUnspoiltRuns};

// What becomes of -Inf in the runs in which a suspect stayed finite.
enum class Masks : uint8_t { kKeep, kKeepIfGiven, kDrop };

class TermBounds {
 public:
  TermBounds(int64_t max_blocks, MemoryBudget& budget, OpenSizes& sizes)
      : max_blocks_(max_blocks), budget_(budget), sizes_(sizes) {}

  OpenSizes& sizes() const { return sizes_; }
  double work() const { return work_; }  // As GraphBounds::work.

  // A new Term of which only this is known.
  ops::Term Given(AbstractTensor all, AbstractTensor unspoilt);
  // The two have the examples of `shape`.
  ops::Term Given(AbstractTensor all, AbstractTensor unspoilt, const Sizes& shape);

  // Bounds all that the Term is made of. Returns the primitives that were new.
  std::vector<const ops::Primitive*> Update(const ops::Term& term);

  // These need Update first.
  AbstractTensor Blocks(const ops::Term& term, Runs runs);
  Interval Hull(const ops::Term& term, Runs runs);
  // Whether linear bounds have narrowed it since it was first bounded.
  bool IsTightened(const ops::Term& term) const;
  // A constant in its place, if it has few elements and each can have only one value.
  ops::Term AsConstant(const ops::Term& term);

  // From now on, the unspoilt runs are those in which this primitive made no NaN or Inf.
  void Contain(const ops::Primitive& primitive, Masks masks);
  // From now on its -Inf has no cause, like that of a constant.
  void Excuse(const ops::Primitive& primitive);

 private:
  struct Known {
    AbstractTensor blocks;
    Interval hull;
    Reservation reservation;
  };
  using Pointer = std::shared_ptr<const Known>;
  using Both = std::array<Pointer, 2>;

  Pointer Keep(AbstractTensor blocks);
  const Pointer& Find(const ops::Primitive& primitive, Runs runs);
  Premises PremisesOf(Runs runs);
  linear::Store AsStore();
  void Bound(const ops::Term& term, std::vector<const ops::Primitive*>& added);

  const int64_t max_blocks_;
  MemoryBudget& budget_;
  OpenSizes& sizes_;
  double work_ = 0;
  TermIndex index_;  // It keeps the primitives alive.
  // One for each of an opaque kernel's results.
  std::unordered_map<const ops::Primitive*, std::vector<Both>> known_;
  linear::Tightener tightener_{AsStore(), budget_};
};

// Without NaN, +Inf, and the unrounded numbers that the type has no room for.
Interval Contained(const Interval& interval, DType dtype, Masks masks);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_TERMS_TERM_BOUNDS_H_
