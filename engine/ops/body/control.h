// Branches and loops of a body. What is known is simply carried out. Otherwise each variable that
// changes gets a slot, of a type that holds all that it is given.
//
// `break`, `continue` and `return` set a number, the function's `flow`, and what follows them is
// put under a branch on it.
#ifndef ENGINE_OPS_BODY_CONTROL_H_
#define ENGINE_OPS_BODY_CONTROL_H_

#include <functional>
#include <optional>

#include "engine/ops/body/stage.h"

namespace einloom::ops::body {

// The values of `flow`.
enum class Flow : uint8_t { kOnward, kContinue, kBreak, kReturn };

inline Num FlowNumber(Flow flow) { return Int(static_cast<int64_t>(flow)); }

// The ways in which some statements may end, as bits.
using Exits = unsigned;
inline constexpr Exits kFallsThrough = 1;
inline constexpr Exits kContinues = 2;
inline constexpr Exits kBreaks = 4;
inline constexpr Exits kReturnsNone = 8;
inline constexpr Exits kReturnsValue = 16;
inline constexpr Exits kReturns = kReturnsNone | kReturnsValue;

using Statements = std::function<Exits()>;

// `condition` is a bool.
Exits Branch(Stage& stage, const Num& condition, const Statements& yes, const Statements& no);

// The value of one or the other. Only the chosen one is evaluated.
Object Either(Stage& stage, const Num& condition, const std::function<Object()>& yes,
              const std::function<Object()>& no);

// Runs `rest` unless `flow` is `from` or a later one.
Exits Unless(Stage& stage, Cell* flow, Flow from, const Statements& rest);

// Runs `body` for each round below `count`, or without one until it breaks or returns. It is
// unrolled if `unroll` says so, if that leaves nothing to run, or if it can't be made a loop. With
// `reorders_sums`, a loop may add to the cells that are marked as sums in another order.
Exits Repeat(Stage& stage, Cell* flow, const std::optional<Num>& count, bool unroll,
             const std::function<Exits(const Num& round)>& body, bool reorders_sums = false);

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_CONTROL_H_
