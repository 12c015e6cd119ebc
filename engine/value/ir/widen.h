// Writes the code that does several rounds of an independent loop at once, each in its own lane.
// A lane does the operations of its round in their order, so it gives the same bits.
#ifndef ENGINE_VALUE_IR_WIDEN_H_
#define ENGINE_VALUE_IR_WIDEN_H_

#include <optional>

#include "engine/value/ir/ir.h"

namespace einloom::value::ir {

// The rounds `first` to `first + lanes - 1` of a loop in steps of 1, which is left as it is.
// `lanes` is a power of two. Gives nothing for a loop with a check, a While, a call, or an address
// that goes up by no constant from one round to the next.
std::optional<Block> Widen(Function& function, Id loop, Id first, int lanes);

}  // namespace einloom::value::ir

#endif  // ENGINE_VALUE_IR_WIDEN_H_
