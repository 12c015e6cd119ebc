// Tells the table that ops::Positions makes from any other, for passes that reason about elements.
#ifndef ENGINE_OPS_POSITIONS_H_
#define ENGINE_OPS_POSITIONS_H_

#include "engine/ops/primitive.h"

namespace einloom::ops {

// Whether it is a table whose elements count up from 0.
bool IsPositions(const Primitive& primitive);

}  // namespace einloom::ops

#endif  // ENGINE_OPS_POSITIONS_H_
