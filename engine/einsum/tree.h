// The Einsum Tree: a plan spelled out as binary contractions, each with the labels that it keeps
// and their order in memory. Diagonals and broadcast axes are gone by this point.
#ifndef ENGINE_EINSUM_TREE_H_
#define ENGINE_EINSUM_TREE_H_

#include <cstddef>
#include <vector>

#include "engine/einsum/expression.h"
#include "engine/einsum/plan.h"

namespace einloom {

struct TreeNode {
  int operand = -1;  // For a leaf, which operand it is.
  int left = -1;     // Indices of nodes. A leaf has neither. A node with only `left` is the root
  int right = -1;    // of an expression of one operand.
  // Distinct, from the outermost axis to the innermost. A leaf has all its operand's labels.
  Labels labels;
  // On a leaf, the order that its parent would like, if it differs. Packing absorbs this permute.
  Labels permuted;

  bool is_leaf() const { return operand >= 0; }
};

struct EinsumTree {
  // The leaves in the order of the operands, then the steps in the order in which they run. The
  // last is the root, whose labels are the expression's output.
  std::vector<TreeNode> nodes;
};

// The roles of a step's labels.
struct LabelClasses {
  Labels m;  // In the left child and the result.
  Labels n;  // In the right child and the result.
  Labels k;  // In both children, and summed.
  Labels c;  // In both children and the result.
  Labels r;  // In one child, and summed.
};

// A step keeps a label only while another operand or the output needs it.
EinsumTree BuildTree(const Expression& expr, const Plan& plan);

LabelClasses ClassifyLabels(const EinsumTree& tree, int node);

// A hopeless order of n operands has about n * n labels in its intermediates, which would take all
// memory just to describe. Throws Error (kResourceExhausted) if `labels`, a running total, is such.
void CheckTreeSize(size_t labels);

}  // namespace einloom

#endif  // ENGINE_EINSUM_TREE_H_
