// The layout pass. The root's layout is the caller's; from there down, each step asks its children
// for the layouts of a matrix multiplication, [K, M] on the left and [N, K] on the right, where M
// is the class of the step's own innermost label that is not a batch label.
#ifndef ENGINE_EINSUM_LAYOUT_H_
#define ENGINE_EINSUM_LAYOUT_H_

#include "engine/einsum/tree.h"

namespace einloom {

// Those of `labels` that are, or that are not, among `members`, in their order.
Labels Selected(Labels labels, Labels members, bool keep_members);

// Swaps children, reorders the labels of intermediates and sets `permuted` on leaves. The order
// of the nodes, and the labels of the leaves and the root, stay as they are.
EinsumTree OptimizeLayout(EinsumTree tree);

}  // namespace einloom

#endif  // ENGINE_EINSUM_LAYOUT_H_
