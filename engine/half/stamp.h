// Writes into a converted model's metadata what it was checked for, and with what result.
#ifndef ENGINE_HALF_STAMP_H_
#define ENGINE_HALF_STAMP_H_

#include "engine/graph/model.h"
#include "engine/ranges/requests.h"

namespace einloom::half {

// It replaces what an earlier conversion wrote.
void Stamp(const RangesRequest& request, const RangesResult& result, graph::Metadata& metadata);

}  // namespace einloom::half

#endif  // ENGINE_HALF_STAMP_H_
