// Writes a tree as StableHLO, so that XLA can run the plan on any device. The module computes what
// the engine does: 16-bit floats are worked in float32 and rounded once, bool sums with "or",
// integers wrap, and products ask for the highest precision.
#ifndef ENGINE_EINSUM_STABLEHLO_H_
#define ENGINE_EINSUM_STABLEHLO_H_

#include <string>

#include "engine/core/dtype.h"
#include "engine/einsum/expression.h"
#include "engine/einsum/tree.h"

namespace einloom {

// MLIR text whose @main takes the operands, all of type `dtype`, and returns the result. Every
// intermediate has the tree's layout, and a leaf's `permuted` becomes a transpose. Throws Error if
// an operand has too many elements to count or the text would be too long to send.
std::string ExportStableHlo(const Expression& expr, const EinsumTree& tree, DType dtype);

}  // namespace einloom

#endif  // ENGINE_EINSUM_STABLEHLO_H_
