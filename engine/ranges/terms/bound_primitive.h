// Bounds for one primitive, by its kind, from those of the primitives before it. Open shapes are
// treated as sizes/prefixes.h says.
#ifndef ENGINE_RANGES_TERMS_BOUND_PRIMITIVE_H_
#define ENGINE_RANGES_TERMS_BOUND_PRIMITIVE_H_

#include "engine/ranges/abstract_tensor.h"
#include "engine/ranges/sizes/open_sizes.h"
#include "engine/ranges/terms/formula.h"

namespace einloom::ranges {

// What is known so far.
struct Premises {
  TermIndex& index;
  // Of a primitive that is not a view.
  std::function<const AbstractTensor&(const ops::Primitive&)> blocks_of;
  Formula::HullOf hull_of;
  int64_t max_blocks = 0;
  OpenSizes& sizes;
};

// Of any Term whose root is known.
AbstractTensor BlocksOf(const ops::Term& term, const Premises& premises, int64_t max_blocks);

// One, or for an opaque kernel one for each result. It is no input, constant, view or kResult.
std::vector<AbstractTensor> BoundPrimitive(const ops::Primitive& primitive,
                                           const Premises& premises);

// A product of a tensor with itself as a sum of squares, or else nothing.
ops::Term AsSumOfSquares(const ops::Primitive& primitive, TermIndex& index);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_TERMS_BOUND_PRIMITIVE_H_
