// Runs a prepared call that has gradients.
#ifndef ENGINE_CONTRACT_RUN_GRADIENTS_H_
#define ENGINE_CONTRACT_RUN_GRADIENTS_H_

#include "engine/contract/prepared_call.h"

namespace einloom {

// `result` has its tensor already, and gets the gradients.
void RunGradients(const PreparedCall& call, const ContractRequest& request, IndexRange slices,
                  ContractResult& result, MemoryBudget& budget);

}  // namespace einloom

#endif  // ENGINE_CONTRACT_RUN_GRADIENTS_H_
