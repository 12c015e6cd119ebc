// The structs of engine/api/domain_requests.h to and from their messages, as messages.h does for
// contractions.
#ifndef WIRE_DOMAINS_H_
#define WIRE_DOMAINS_H_

#include "einloom/v1/domain.pb.h"
#include "engine/api/domain_requests.h"
#include "engine/core/memory_budget.h"
#include "wire/enums.h"
#include "wire/messages.h"

namespace einloom::wire {

inline constexpr uint32_t kExportFormat = 1;

using AttributeMessages = google::protobuf::Map<std::string, v1::AttributeValue>;

AttributeMessages EncodeAttributes(const graph::Attributes& attributes, const SendTensor& send);
graph::Attributes DecodeAttributes(const AttributeMessages& messages, const FindTensor& find,
                                   MemoryBudget& budget);

v1::ValueType EncodeType(const registry::TensorType& type);
registry::TensorType DecodeType(const v1::ValueType& message);

inline constexpr std::array kCallModes = {std::pair(CallMode::kCompile, v1::CALL_MODE_COMPILE),
                                          std::pair(CallMode::kCompile, v1::CALL_MODE_UNSPECIFIED),
                                          std::pair(CallMode::kCompute, v1::CALL_MODE_COMPUTE)};

v1::DomainRef Encode(const DomainRef& ref);
DomainRef Decode(const v1::DomainRef& message);

v1::DomainInfo Encode(const DomainInfo& info);
DomainInfo Decode(const v1::DomainInfo& message);

v1::RegisterDomainResponse Encode(const Registration& result);
Registration Decode(const v1::RegisterDomainResponse& message);

v1::GetDomainResponse Encode(const RegisteredDomain& domain);
RegisteredDomain Decode(const v1::GetDomainResponse& message);

v1::DomainExport Encode(const DomainExport& domain);
DomainExport Decode(const v1::DomainExport& message);

v1::ImportDomainResponse Encode(const DomainImport& result);
DomainImport Decode(const v1::ImportDomainResponse& message);

v1::InferRequest Encode(const InferRequest& request, const SendTensor& send);
InferRequest Decode(const v1::InferRequest& message, const FindTensor& find, MemoryBudget& budget);

v1::InferResponse Encode(const InferResult& result);
InferResult Decode(const v1::InferResponse& message);

v1::GenerateRequest Encode(const GenerateRequest& request);
GenerateRequest Decode(const v1::GenerateRequest& message);

v1::GenerateResponse Encode(const GenerateResult& result);
GenerateResult Decode(const v1::GenerateResponse& message);

v1::CallRequest Encode(const CallRequest& request, const SendTensor& send);
CallRequest Decode(const v1::CallRequest& message, const FindTensor& find, MemoryBudget& budget);

v1::CallResponse Encode(const CallResult& result, const SendTensors& send);
CallResult Decode(const v1::CallResponse& message, const ReceiveTensor& receive);

}  // namespace einloom::wire

#endif  // WIRE_DOMAINS_H_
