// The slices of a contraction that has gradients or another semiring. Each runs a whole program,
// and its results are then joined to the totals.
#ifndef ENGINE_CONTRACT_SLICE_LOOP_H_
#define ENGINE_CONTRACT_SLICE_LOOP_H_

#include <cstdint>
#include <vector>

#include "engine/contract/lower_tree.h"
#include "engine/einsum/slices.h"
#include "engine/exec/executor.h"

namespace einloom {

struct SliceLoop {
  // For slices of one shape. Their results are dense, and of the type that is computed in.
  struct Variant {
    Expression expr;
    Program value;      // Empty in the usual semiring.
    Program gradients;  // Empty if none is wanted.
  };

  Expression expr;
  Slicing sliced;
  CallLayout call;
  std::vector<Variant> variants;  // A bit for each label whose last block is short.
  DType sum_dtype = DType::kFloat32;

  int64_t slices = 1;
  int64_t workspace_bytes = 0;  // The totals, one slice's results and its workspace.
  int64_t bytes = 0;            // The same with scratch.
};

// No extent may be 0.
SliceLoop LowerSliceLoop(const Expression& expr, const EinsumTree& tree, const Slicing& sliced,
                         const CallLayout& call, const Target& target);

void RunSliceLoop(const SliceLoop& loop, IndexRange slices, const CallData& data,
                  MemoryBudget& budget);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_SLICE_LOOP_H_
