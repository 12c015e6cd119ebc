// Shows an expression and its tree to people. Whatever the labels' names are, they stay plain text.
#ifndef ENGINE_EINSUM_DRAWING_H_
#define ENGINE_EINSUM_DRAWING_H_

#include <string>

#include "engine/core/dtype.h"
#include "engine/einsum/expression.h"
#include "engine/einsum/tree.h"

namespace einloom {

// One short line, such as "ij,jk->ik 2x3,3x4 float32".
std::string DescribeEinsum(const Expression& expr, DType dtype);

// For a terminal: the root first, a line for each node, and then the totals. Under a
// slicing, the nodes are shown as they are in one slice.
std::string DrawText(const Expression& expr, const EinsumTree& tree, DType dtype,
                     const Slicing& sliced = {});

// The same for Graphviz.
std::string DrawDot(const Expression& expr, const EinsumTree& tree, DType dtype,
                    const Slicing& sliced = {});

}  // namespace einloom

#endif  // ENGINE_EINSUM_DRAWING_H_
