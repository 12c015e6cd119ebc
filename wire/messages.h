// The structs of engine/contract/requests.h to and from their messages. The daemon decodes requests
// and encodes results; the client does the opposite. Decoding throws Error for a message that no
// struct stands for, and leaves it to the engine to judge whether the struct makes sense.
#ifndef WIRE_MESSAGES_H_
#define WIRE_MESSAGES_H_

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "einloom/v1/cache.pb.h"
#include "einloom/v1/einsum.pb.h"
#include "engine/contract/requests.h"
#include "engine/core/memory_budget.h"

namespace einloom::wire {

// Decides how a tensor travels.
using SendTensor = std::function<v1::Tensor(const Tensor&)>;
// The same for the results of a call, which share one limit on what comes inline. An encoder calls
// it last, so that no refusal leaves handles that nobody was told of.
using SendTensors = std::function<std::vector<v1::Tensor>(std::span<const Tensor>)>;
using ReceiveTensor = std::function<Tensor(const v1::Tensor&)>;
// Gives the tensor behind a handle.
using FindTensor = std::function<Tensor(const std::string&)>;

// Returns `text`, or throws if it is not valid UTF-8. Protobuf would send it, and the daemon's
// parser would then drop the call without a reason.
const std::string& CheckUtf8(const std::string& text, std::string_view what);

// A tensor that is inline or has a handle. An Error starts with `field`.
Tensor DecodeField(std::string_view field, const v1::Tensor& message, const FindTensor& find,
                   MemoryBudget& budget);

v1::PlanRequest Encode(const PlanRequest& request);
PlanRequest Decode(const v1::PlanRequest& message);

v1::PlanResponse Encode(const PlanResult& result);
PlanResult Decode(const v1::PlanResponse& message);

v1::ContractRequest Encode(const ContractRequest& request, const SendTensor& send);
// The request's `out` is always a tensor of its own, so that writing to it changes no stored one.
ContractRequest Decode(const v1::ContractRequest& message, const FindTensor& find,
                       MemoryBudget& budget);

v1::ContractResponse Encode(const ContractResult& result, const SendTensors& send);
ContractResult Decode(const v1::ContractResponse& message, const ReceiveTensor& receive);

v1::BenchmarkRequest Encode(const BenchmarkRequest& request);
BenchmarkRequest Decode(const v1::BenchmarkRequest& message);

v1::BenchmarkResponse Encode(const BenchmarkResult& result);
BenchmarkResult Decode(const v1::BenchmarkResponse& message);

v1::CacheEntry Encode(const CacheEntry& entry);
CacheEntry Decode(const v1::CacheEntry& message);

}  // namespace einloom::wire

#endif  // WIRE_MESSAGES_H_
