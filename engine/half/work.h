// How much a run of each node of the outermost graph computes, at the greatest sizes.
#ifndef ENGINE_HALF_WORK_H_
#define ENGINE_HALF_WORK_H_

#include <vector>

#include "engine/half/outline.h"
#include "engine/ranges/problem.h"

namespace einloom::half {

// A size that depends on elements counts as 1, and so do the rounds of a Loop.
struct Work {
  double multiply_adds = 0;
  double written = 0;  // Elements.
  double read = 0;

  double Total() const { return multiply_adds + written + read + 1; }
};

// For each of Outline::nodes. An If or a Loop has the work of the nodes in it too.
std::vector<Work> CountWork(const Outline& outline, const ranges::Problem& problem,
                            const model::Services& services);

}  // namespace einloom::half

#endif  // ENGINE_HALF_WORK_H_
