// The last pass over a schedule. It finds the subtrees that can run side by side, and gives each
// intermediate a place in one workspace, reusing the memory of those that have been consumed.
#ifndef ENGINE_RUNTIME_WORKSPACE_H_
#define ENGINE_RUNTIME_WORKSPACE_H_

#include "engine/runtime/schedule.h"

namespace einloom {

// Each intermediate is read by one later step. Sets all of `schedule` but `steps`, which it may
// reorder.
void PlaceIntermediates(Schedule& schedule, int threads);

}  // namespace einloom

#endif  // ENGINE_RUNTIME_WORKSPACE_H_
