// The handlers of the Open Inference Protocol, which runs the daemon's named models.
#ifndef SERVER_INFERENCE_SERVICE_H_
#define SERVER_INFERENCE_SERVICE_H_

#include "engine/core/memory_budget.h"
#include "server/call.h"
#include "server/named_models.h"
#include "server/services.h"

namespace einloom {

// The arguments must outlive the service.
NamedService MakeInferenceService(const NamedModels& models, MemoryBudget& budget, Calls& calls);

}  // namespace einloom

#endif  // SERVER_INFERENCE_SERVICE_H_
