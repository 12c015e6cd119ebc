// Picks the blockings that a TunedKernel times against the model's choice.
#ifndef ENGINE_STEPS_CANDIDATE_BLOCKINGS_H_
#define ENGINE_STEPS_CANDIDATE_BLOCKINGS_H_

#include <vector>

#include "engine/steps/blocking.h"

namespace einloom {

// Others that give the same bits as `chosen` and are unlike each other, the likeliest first. They
// swap A and B only if `may_swap`: with complex numbers, that changes how alpha is rounded in.
std::vector<Blocking> CandidateBlockings(const Blocking& chosen, bool may_swap, size_t most,
                                         const Target& target);

}  // namespace einloom

#endif  // ENGINE_STEPS_CANDIDATE_BLOCKINGS_H_
