// The first pass of lowering. Beside the tree's own steps, it adds the conversions of type and the
// sums of labels that only one operand has.
#ifndef ENGINE_CONTRACT_LIST_OPERATIONS_H_
#define ENGINE_CONTRACT_LIST_OPERATIONS_H_

#include "engine/contract/lower_tree.h"
#include "engine/contract/operation.h"

namespace einloom {

Operations ListOperations(const Expression& expr, const EinsumTree& tree, const CallLayout& call,
                          const Target& target);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_LIST_OPERATIONS_H_
