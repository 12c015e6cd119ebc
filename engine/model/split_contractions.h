// Spells out each contraction as its plan's pairs, for code that is compiled ahead of time. In the
// engine, contract/ does this when the contraction is lowered.
#ifndef ENGINE_MODEL_SPLIT_CONTRACTIONS_H_
#define ENGINE_MODEL_SPLIT_CONTRACTIONS_H_

#include "engine/model/services.h"
#include "engine/ops/term.h"

namespace einloom::model {

// The same outputs, from contractions of one operand or two. What only reorders axes becomes a
// view, and what only multiplies elements a map, so that they fuse. Pairs of constants are folded.
ops::Terms SplitContractions(const ops::Terms& outputs, const Services& services);

}  // namespace einloom::model

#endif  // ENGINE_MODEL_SPLIT_CONTRACTIONS_H_
