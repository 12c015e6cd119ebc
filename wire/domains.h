// The messages of domains and operators.
#ifndef WIRE_DOMAINS_H_
#define WIRE_DOMAINS_H_

#include "einloom/v1/domain.pb.h"
#include "engine/api/domain_requests.h"
#include "wire/messages.h"

namespace einloom::wire {

inline constexpr uint32_t kExportFormat = 1;

EINLOOM_MESSAGE(DomainRef, v1::DomainRef);
EINLOOM_MESSAGE(DomainInfo, v1::DomainInfo);
EINLOOM_MESSAGE(Registration, v1::RegisterDomainResponse);
EINLOOM_MESSAGE(RegisteredDomain, v1::GetDomainResponse);
EINLOOM_MESSAGE(DomainExport, v1::DomainExport);
EINLOOM_MESSAGE(DomainImport, v1::ImportDomainResponse);
EINLOOM_MESSAGE(InferRequest, v1::InferRequest);
EINLOOM_MESSAGE(InferResult, v1::InferResponse);
EINLOOM_MESSAGE(GenerateRequest, v1::GenerateRequest);
EINLOOM_MESSAGE(GenerateResult, v1::GenerateResponse);
EINLOOM_MESSAGE(CallRequest, v1::CallRequest);
EINLOOM_MESSAGE(CallResult, v1::CallResponse);

void Carry(Codec& codec, std::optional<registry::TensorType>& ours,
           v1::InferRequest::Argument& theirs);
void Carry(Codec& codec, CallMode& ours, v1::CallMode& theirs);
void Carry(Codec& codec, graph::Attribute& ours, v1::AttributeValue& theirs);
void Carry(Codec& codec, std::vector<graph::Dim>& ours, v1::ValueType::Dims& theirs);

}  // namespace einloom::wire

#endif  // WIRE_DOMAINS_H_
