// An einsum checked against its operands' shapes, with ellipses and broadcasting resolved. Labels
// are numbered from 0 in order of first use, so renaming them changes nothing but `names`.
#ifndef ENGINE_EINSUM_EXPRESSION_H_
#define ENGINE_EINSUM_EXPRESSION_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/core/shape.h"
#include "engine/einsum/subscripts.h"

namespace einloom {

using Label = int;
using Labels = std::vector<Label>;

// In place of a label, marks an operand's axis of size 1 that broadcasts against another size.
inline constexpr Label kBroadcastAxis = -1;

struct Expression {
  std::vector<Labels> inputs;      // One entry for each axis. A repeated label is a diagonal.
  Labels output;                   // Distinct labels, each of which is in some input.
  std::vector<int64_t> extents;    // By label.
  std::vector<std::string> names;  // By label, for messages and drawings.
};

// Throws Error (kInvalidArgument), naming the label, the operand and the sizes at fault.
Expression ParseEinsum(const Subscripts& subscripts, std::span<const Shape> shapes);

// The extents of `labels`, in their order.
Shape ShapeOf(const Expression& expr, std::span<const Label> labels);

}  // namespace einloom

#endif  // ENGINE_EINSUM_EXPRESSION_H_
