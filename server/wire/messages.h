// The structs of engine/requests.h to and from their messages. The daemon decodes requests and
// encodes results; the client does the opposite. Decoding throws Error for a message that no struct
// stands for, and leaves it to the engine to judge whether the struct makes sense.
#ifndef SERVER_WIRE_MESSAGES_H_
#define SERVER_WIRE_MESSAGES_H_

#include <functional>
#include <string>

#include "einloom/v1/cache.pb.h"
#include "einloom/v1/einsum.pb.h"
#include "engine/core/memory_budget.h"
#include "engine/requests.h"

namespace einloom::wire {

v1::PlanRequest Encode(const PlanRequest& request);
PlanRequest Decode(const v1::PlanRequest& message);

v1::PlanResponse Encode(const PlanResult& result);
PlanResult Decode(const v1::PlanResponse& message);

// `send` decides how each tensor travels.
v1::ContractRequest Encode(const ContractRequest& request,
                           const std::function<v1::Tensor(const Tensor&)>& send);
// `find` gives the tensor behind a handle. The request's `out` is always a tensor of its own, so
// that writing to it changes no stored one.
ContractRequest Decode(const v1::ContractRequest& message,
                       const std::function<Tensor(const std::string&)>& find, MemoryBudget& budget);

v1::BenchmarkRequest Encode(const BenchmarkRequest& request);
BenchmarkRequest Decode(const v1::BenchmarkRequest& message);

v1::BenchmarkResponse Encode(const BenchmarkResult& result);
BenchmarkResult Decode(const v1::BenchmarkResponse& message);

v1::CacheEntry Encode(const CacheEntry& entry);
CacheEntry Decode(const v1::CacheEntry& message);

}  // namespace einloom::wire

#endif  // SERVER_WIRE_MESSAGES_H_
