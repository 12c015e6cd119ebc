// The structs of engine/ranges/requests.h to and from their messages, as messages.h does for
// contractions.
#ifndef WIRE_RANGES_H_
#define WIRE_RANGES_H_

#include <vector>

#include "einloom/v1/ranges.pb.h"
#include "engine/ranges/requests.h"
#include "wire/models.h"

namespace einloom::wire {

v1::AbstractRequest Encode(const AbstractRequest& request, const SendTensor& send);
AbstractRequest Decode(const v1::AbstractRequest& message, const FindTensor& find,
                       MemoryBudget& budget);

v1::AbstractResponse Encode(const AbstractResult& result);
AbstractResult Decode(const v1::AbstractResponse& message);

// The first message. The model's pieces follow it.
v1::AnalyseRequest Encode(const RangesRequest& request, const SendTensor& send);
RangesRequest Decode(const v1::AnalyseRequest::Options& message, const FindTensor& find,
                     MemoryBudget& budget);

// `send` and `receive` are for the arrays of the witnesses.
v1::RangesResult Encode(const RangesResult& result, const SendTensors& send);
RangesResult Decode(const v1::RangesResult& message, const ReceiveTensor& receive);

// The arrays of both reports' witnesses, for whoever has to release their handles.
std::vector<const v1::Tensor*> WitnessesOf(const v1::RangesResult& message);

}  // namespace einloom::wire

#endif  // WIRE_RANGES_H_
