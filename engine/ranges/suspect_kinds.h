// Tells the suspects that are worth a look of their own from those that loose bounds make by the
// hundred.
#ifndef ENGINE_RANGES_SUSPECT_KINDS_H_
#define ENGINE_RANGES_SUSPECT_KINDS_H_

#include <set>
#include <string_view>

#include "engine/ranges/graph_bounds.h"

namespace einloom::ranges {

inline bool OnlyOverflows(const Suspect& suspect) {
  return (suspect.causes & ~(kOverflow | kIndeterminate)) == 0;
}

// It may fail only because an earlier suspect has left numbers near the type's limit.
inline bool IsEcho(const Suspect& suspect) { return suspect.follows && OnlyOverflows(suspect); }

// It may overflow as sums and products do, whose bounds grow from each layer to the next.
inline bool IsGrowth(const Suspect& suspect) {
  static const std::set<std::string_view> kSteep = {
      "Cosh", "Div", "Exp", "Log", "LogSoftmax", "Pow", "Reciprocal", "Sinh", "Softmax", "Tan"};
  return OnlyOverflows(suspect) && (suspect.causes & kOverflow) != 0 &&
         !kSteep.contains(suspect.op_type);
}

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_SUSPECT_KINDS_H_
