// Runs an operator, ONNX's or a user's, as a model of one node.
#ifndef ENGINE_API_ONE_NODE_H_
#define ENGINE_API_ONE_NODE_H_

#include <cstddef>
#include <vector>

#include "engine/api/domain_requests.h"
#include "engine/model/services.h"

namespace einloom {

// The node has `result_count` outputs. They are new and row-major.
CallResult RunAsModel(const CallRequest& request, size_t result_count, DumpStage dump,
                      const model::Services& services);

}  // namespace einloom

#endif  // ENGINE_API_ONE_NODE_H_
