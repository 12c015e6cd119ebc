// The messages of contractions, the cache and the status. A decoded request's `out` is always a
// tensor of its own, so that writing to it changes no stored one.
#ifndef WIRE_MESSAGES_H_
#define WIRE_MESSAGES_H_

#include "einloom/v1/cache.pb.h"
#include "einloom/v1/einsum.pb.h"
#include "einloom/v1/server.pb.h"
#include "engine/api/status.h"
#include "engine/contract/requests.h"
#include "wire/codec.h"

namespace einloom::wire {

EINLOOM_MESSAGE(PlanRequest, v1::PlanRequest);
EINLOOM_MESSAGE(PlanResult, v1::PlanResponse);
EINLOOM_MESSAGE(ContractRequest, v1::ContractRequest);
EINLOOM_MESSAGE(ContractResult, v1::ContractResponse);
EINLOOM_MESSAGE(BenchmarkRequest, v1::BenchmarkRequest);
EINLOOM_MESSAGE(BenchmarkResult, v1::BenchmarkResponse);
EINLOOM_MESSAGE(CacheEntry, v1::CacheEntry);
EINLOOM_MESSAGE(ServiceStatus, v1::StatusResponse);

void Carry(Codec& codec, DumpStage& ours, v1::DumpStage& theirs);

}  // namespace einloom::wire

#endif  // WIRE_MESSAGES_H_
