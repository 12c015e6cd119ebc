// Finds the sums of a loop in its syntax.
#ifndef ENGINE_OPS_BODY_SUMS_H_
#define ENGINE_OPS_BODY_SUMS_H_

#include <set>
#include <string>

#include "od/spec_fwd.h"

namespace einloom::ops::body {

// The variables that a `for` mentions only as in `s += x`, `s -= x`, `s = s + x` and `s = s - x`.
// So nothing sees them before it ends.
std::set<std::string> SumsOf(const v1::Statement& loop);

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_SUMS_H_
