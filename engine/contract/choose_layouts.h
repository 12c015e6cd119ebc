// Improves on the tree's layouts, which follow a fixed rule that suits the step that reads each
// intermediate. Often the step that writes it loses more by that than the reader gains. So for
// each, this tries the orders that suit either step, and keeps the one that is estimated fastest
// for both.
#ifndef ENGINE_CONTRACT_CHOOSE_LAYOUTS_H_
#define ENGINE_CONTRACT_CHOOSE_LAYOUTS_H_

#include "engine/contract/estimator.h"
#include "engine/contract/operation.h"

namespace einloom {

void ChooseLayouts(Operations& operations, const Shape& extents, Estimator& estimator);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_CHOOSE_LAYOUTS_H_
