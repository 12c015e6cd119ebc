// The messages of abstract queries and of the analysis of ranges.
#ifndef WIRE_RANGES_H_
#define WIRE_RANGES_H_

#include <vector>

#include "einloom/v1/ranges.pb.h"
#include "engine/ranges/requests.h"
#include "wire/models.h"

namespace einloom::wire {

EINLOOM_MESSAGE(AbstractRequest, v1::AbstractRequest);
EINLOOM_MESSAGE(AbstractResult, v1::AbstractResponse);
EINLOOM_MESSAGE(RangesRequest, v1::AnalyseRequest::Options);
EINLOOM_MESSAGE(RangesResult, v1::RangesResult);

// The arrays of both reports' witnesses, for whoever has to release their handles.
std::vector<const v1::Tensor*> WitnessesOf(const v1::RangesResult& message);

}  // namespace einloom::wire

#endif  // WIRE_RANGES_H_
