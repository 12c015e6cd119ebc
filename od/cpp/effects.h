// Finds what each part of a rule could do, which is what must be given up when an unknown condition
// keeps it from running. It errs toward more effects, so what a rule still reports is true.
#ifndef OD_CPP_EFFECTS_H_
#define OD_CPP_EFFECTS_H_

#include <span>

#include "od/cpp/function.h"

namespace einloom::od {

// Fills in Function::footprint, Node::effects and Site::retyped. Any other function that these
// call has been analysed already.
void AnalyseEffects(std::span<Function* const> functions);

}  // namespace einloom::od

#endif  // OD_CPP_EFFECTS_H_
