// Makes a tree fit its room by slicing labels. After each cut the tree is annealed again, since the
// best tree for one slice is seldom the best for the whole.
#ifndef ENGINE_EINSUM_SLICER_H_
#define ENGINE_EINSUM_SLICER_H_

#include <functional>

#include "engine/einsum/rounds.h"
#include "engine/einsum/sliced_network.h"

namespace einloom {

struct SlicedTree {
  Slicing sliced;
  Candidate tree;  // With the totals of all slices.
};

struct SlicingTask {
  double room = 0;  // In elements, as a Scorer's.
  Steps start;
  Slicing sliced;  // To start from.
  bool may_reorder = true;
  std::function<void(const SlicedTree&)> on_better;  // May be empty.
};

// If the result doesn't fit, its peak is the least room for which the same task would succeed.
SlicedTree SliceToFit(const SlicedNetwork& network, const SlicingTask& task,
                      const SearchOptions& options, const CallContext& context);

struct SlicedPlan {
  Plan plan;
  double peak = 0;  // In elements.
};

// Keeps the plan's tree and its slicing, and adds to that until the scorer's room holds the staging
// and the intermediates, or as far as it can. No extent may be 0.
SlicedPlan SliceFurther(const Expression& expr, const Plan& plan, const Staging& staging,
                        const Scorer& scorer, int threads, const CallContext& context);

}  // namespace einloom

#endif  // ENGINE_EINSUM_SLICER_H_
