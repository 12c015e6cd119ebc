// Cuts a tree into parts, each of which is an einsum of its own with the path that the tree gave
// it.
#ifndef ENGINE_EINSUM_PARTS_H_
#define ENGINE_EINSUM_PARTS_H_

#include <vector>

#include "engine/einsum/expression.h"
#include "engine/einsum/tree.h"

namespace einloom {

struct TreePart {
  // Its operands. One past the tree's last operand is the result of the first part, and so on.
  std::vector<int> inputs;
  Expression expr;
  Plan plan;
  Labels labels;  // For each label of `expr`, which of the whole expression it is.
};

// One part for the subtree at each node of `cuts`, and last one for the rest. No cut may lie within
// another. A part's result has the layout that the step which reads it asks for.
std::vector<TreePart> CutTree(const Expression& expr, const EinsumTree& tree,
                              const std::vector<int>& cuts);

// The tops of the largest subtrees all of whose operands are `chosen`.
std::vector<int> SubtreesOf(const EinsumTree& tree, const std::vector<bool>& chosen);

// A broadcast axis gets a label of its own.
IntegerSubscripts SubscriptsOf(const Expression& expr);

}  // namespace einloom

#endif  // ENGINE_EINSUM_PARTS_H_
