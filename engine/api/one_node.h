// Runs one of ONNX's operators as a model of one node.
#ifndef ENGINE_API_ONE_NODE_H_
#define ENGINE_API_ONE_NODE_H_

#include <cstddef>
#include <vector>

#include "engine/api/domain_requests.h"
#include "engine/model/services.h"

namespace einloom {

// The node has `result_count` outputs. They are new and row-major.
std::vector<Tensor> RunAsModel(const CallRequest& request, size_t result_count,
                               const model::Services& services, const CallContext& context);

}  // namespace einloom

#endif  // ENGINE_API_ONE_NODE_H_
