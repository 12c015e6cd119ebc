// Bounds for an opaque kernel, such as the body of a user's operator, from a pass over its IR.
#ifndef ENGINE_RANGES_KERNEL_BOUNDS_H_
#define ENGINE_RANGES_KERNEL_BOUNDS_H_

#include <span>
#include <vector>

#include "engine/ops/primitive.h"
#include "engine/ranges/abstract_tensor.h"

namespace einloom::ranges {

// One for each result of a primitive of the kind kOpaque. The work is limited whatever the shapes
// and the loops, and what it doesn't suffice for is Anything.
std::vector<AbstractTensor> BoundKernel(const ops::Primitive& kernel,
                                        std::span<const AbstractTensor* const> inputs,
                                        int64_t max_blocks);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_KERNEL_BOUNDS_H_
