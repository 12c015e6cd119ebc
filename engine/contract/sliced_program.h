// The program of a plan that has slices, or that keeps a separate exponent. It is a loop around
// ordinary programs: first those of the subtrees that no slice changes, and then one that each
// slice runs on its own views of the operands. Slices are added up in the order of their numbers.
#ifndef ENGINE_CONTRACT_SLICED_PROGRAM_H_
#define ENGINE_CONTRACT_SLICED_PROGRAM_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "engine/contract/lower_tree.h"
#include "engine/einsum/slices.h"

namespace einloom {

struct SlicedProgram {
  // A dense tensor that lasts for the whole call.
  struct Buffer {
    int64_t offset = 0;
    int64_t bytes = 0;
  };

  struct Subtree {
    std::vector<int> inputs;  // Operands.
    Program program;
    Buffer result;
  };

  struct Loop {
    int64_t blocks = 0;
    int variant = 0;  // What its last block adds to the index of the variant.
    // From one block to the next, in bytes: for each input that has the label, and for the sum.
    std::vector<std::pair<int, int64_t>> input_steps;
    int64_t sum_step = 0;
  };

  // For slices of one shape.
  struct Variant {
    Program contract;  // Adds to the sum, or writes `term` if there is one.
    Program add_term;
    int64_t term_bytes = 0;
  };

  std::vector<Subtree> subtrees;
  std::vector<int> inputs;  // Of a slice. One past the last operand is the first subtree's result.
  std::vector<Loop> loops;
  std::vector<Variant> variants;
  std::optional<Buffer> term;
  std::optional<Buffer> sum;  // If absent, the sum is the result itself.
  Program scale;              // Without `sum`, applies beta first. With it, writes the result last.
  DType compute_dtype = DType::kFloat32;
  DType sum_dtype = DType::kFloat32;
  Exponents exponents = Exponents::kNone;
  bool is_one_step = false;  // Nothing but the operands and the result is normalised.

  int64_t slices = 1;
  int64_t buffer_bytes = 0;
  int64_t workspace_bytes = 0;  // The buffers and the largest workspace of any program.
  int64_t bytes = 0;            // The same with scratch.
  int64_t steps = 0;
  int slots = 1;
};

// The buffers that such a program has beside its steps' results, but for the sum.
Staging StagingOf(const CallLayout& call, const Target& target);

// Whether it can't add to the result itself, and so has a sum of the type that it computes in.
bool NeedsOwnSum(const CallLayout& call);

// No extent may be 0. `tree` is the plan's, for the whole expression.
SlicedProgram LowerSlices(const Expression& expr, const EinsumTree& tree, const Slicing& sliced,
                          const CallLayout& call, const Target& target);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_SLICED_PROGRAM_H_
