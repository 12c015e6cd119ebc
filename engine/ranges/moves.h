// What the primitives that only move elements do to abstract tensors. Shapes, axes and origins are
// those of ops::Primitive, and are taken to be valid.
#ifndef ENGINE_RANGES_MOVES_H_
#define ENGINE_RANGES_MOVES_H_

#include <span>

#include "engine/ops/primitive.h"
#include "engine/ranges/abstract_tensor.h"

namespace einloom::ranges {

// Permutes, broadcasts, slices, splits axes, and makes windows.
AbstractTensor View(const AbstractTensor& x, const Shape& shape, const ops::AxisMap& axes,
                    const Shape& origin, int64_t max_blocks);

AbstractTensor Reshape(const AbstractTensor& x, const Shape& shape, int64_t max_blocks);

AbstractTensor Assemble(const Shape& shape, std::span<const AbstractTensor* const> parts,
                        const std::vector<Shape>& origins, int64_t max_blocks);

// An index that is out of range ends the run, so it adds nothing to the result.
AbstractTensor Gather(const AbstractTensor& source, std::span<const AbstractTensor* const> indices,
                      int64_t max_blocks);
// The same from a constant, such as a table of embeddings, which it reads once.
AbstractTensor Gather(const Tensor& source, std::span<const AbstractTensor* const> indices,
                      int64_t max_blocks);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_MOVES_H_
