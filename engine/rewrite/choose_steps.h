// Chooses the layouts of a tree for a runtime in which a Transpose is a copy and a Reshape is free.
// A MatMul broadcasts its leading axes, so a label of one operand can stay before the summed ones.
// That is what spares most transposes.
#ifndef ENGINE_REWRITE_CHOOSE_STEPS_H_
#define ENGINE_REWRITE_CHOOSE_STEPS_H_

#include <vector>

#include "engine/rewrite/network.h"

namespace einloom::rewrite {

// With no summed labels, or with `elementwise`, it is a Mul over `batch`, and a sum if need be.
struct ProductStep {
  struct Side {
    int node = -1;         // Of the tree.
    Labels order;          // To which it is transposed first, if that is not its own.
    Labels own;            // The rows of the first side, and the columns of the second.
    bool flipped = false;  // Its last two axes are the wrong way round for a MatMul.
  };

  std::array<Side, 2> sides;
  Labels batch;
  Labels summed;
  bool elementwise = false;
  Labels result;
};

struct StepOptions {
  std::vector<bool> constant;  // For each leaf. Transposing one costs nothing.
  bool floats = false;         // Whether Gemm, and a ReduceSum of products, may be used.
};

// One for each node of the tree that has two children. No leaf has a label that only it has, unless
// the output has it too.
std::vector<ProductStep> ChooseSteps(const EinsumTree& tree, const Shape& extents,
                                     const StepOptions& options);

}  // namespace einloom::rewrite

#endif  // ENGINE_REWRITE_CHOOSE_STEPS_H_
