// What a slicing means for an expression: how many slices there are, their shapes, and which parts
// of a tree they change.
#ifndef ENGINE_EINSUM_SLICES_H_
#define ENGINE_EINSUM_SLICES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "engine/einsum/expression.h"
#include "engine/einsum/plan.h"
#include "engine/einsum/tree.h"

namespace einloom {

inline constexpr int64_t kMostSlices = int64_t{1} << 62;
// Of labels whose last block is short. Each doubles the number of shapes that slices have.
inline constexpr int kMostUnevenLabels = 3;

// The buffers that a run needs beside the results of its steps. Slicing shrinks them too.
struct Staging {
  std::vector<bool> copies;  // By operand, whether it is converted or scaled first.
  bool sums = false;         // Whether to count the sums over labels that one operand alone has.
  bool result = false;       // Whether a slice's result is made apart, and then added.
};

constexpr int64_t BlockCount(int64_t extent, int64_t block) { return ((extent - 1) / block) + 1; }

// Leaves out labels that have only one block. Throws Error (kInvalidArgument) for a label that is
// unknown or repeated, and as CheckSlicing does.
Slicing ResolveSlicing(const Expression& expr, std::span<const NamedSlice> named);

std::vector<NamedSlice> NameSlicing(const Expression& expr, const Slicing& sliced);

// Throws Error (kInvalidArgument) unless each label is cut in two or more, within the limits above.
void CheckSlicing(const Expression& expr, const Slicing& sliced);

int64_t SliceCount(const Expression& expr, const Slicing& sliced);

// The expression of the first slice.
Expression OneSlice(Expression expr, const Slicing& sliced);

// By operand, whether it has a sliced label.
std::vector<bool> SlicedOperands(const Expression& expr, const Slicing& sliced);

// By operand, whether it has a label that no other has, nor the result.
std::vector<bool> OperandsWithOwnLabels(const Expression& expr);

// By node, whether any operand below it has a sliced label.
std::vector<bool> SlicedNodes(const Expression& expr, const EinsumTree& tree,
                              const Slicing& sliced);

}  // namespace einloom

#endif  // ENGINE_EINSUM_SLICES_H_
