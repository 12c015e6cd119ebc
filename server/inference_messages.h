// The messages of the Open Inference Protocol, to and from the engine's tensors. Decoding trusts
// nothing: it throws Error for a malformed input, and checks its size before allocating it.
#ifndef SERVER_INFERENCE_MESSAGES_H_
#define SERVER_INFERENCE_MESSAGES_H_

#include <cstddef>
#include <vector>

#include "engine/core/memory_budget.h"
#include "inference.pb.h"
#include "server/named_models.h"

namespace einloom {

// Throws Error (kInvalidArgument) for a type or a name that the protocol can't carry.
inference::ModelMetadataResponse EncodeMetadata(const NamedModel& named);

// Copies the elements into the budget. Whether they suit the model is left to that.
std::vector<NamedTensor> DecodeInputs(const inference::ModelInferRequest& request,
                                      MemoryBudget& budget);

// The positions, among the model's outputs, of those that the request asks for.
std::vector<size_t> DecodeOutputs(const inference::ModelInferRequest& request,
                                  const ModelSignature& signature);

// Takes a row-major tensor.
void AddOutput(const NamedTensor& output, inference::ModelInferResponse& response);

}  // namespace einloom

#endif  // SERVER_INFERENCE_MESSAGES_H_
