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
void Carry(Codec& codec, IntegerSubscripts& ours, v1::IntegerSubscripts& theirs);
void Carry(Codec& codec, PlanOptions& ours, v1::PlanOptions& theirs);

// The subscripts and the options of any message that has them.
void CarryEinsum(Codec& codec, auto& ours, auto& theirs) {
  EINLOOM_SAME(options);
  if (!codec.encodes && !theirs.has_expr()) {
    if (!theirs.has_labels()) Refuse("the request needs either expr or labels");
    ours.subscripts = IntegerSubscripts();
  }
  if (auto* text = std::get_if<std::string>(&ours.subscripts)) {
    EINLOOM_FIELD_AS(*text, expr, "expression");
  } else {
    EINLOOM_FIELD(std::get<IntegerSubscripts>(ours.subscripts), labels);
  }
}

}  // namespace einloom::wire

#endif  // WIRE_MESSAGES_H_
