// The structs of a rewriting to and from their messages, as messages.h does for contractions.
#ifndef WIRE_OPTIMIZE_H_
#define WIRE_OPTIMIZE_H_

#include "engine/api/optimized_model.h"
#include "wire/models.h"

namespace einloom::wire {

// The first message. The model's pieces follow it.
v1::OptimizeRequest Encode(const RewriteOptions& options);
RewriteOptions Decode(const v1::OptimizeRequest::Options& message);

v1::EinsumReport Encode(const EinsumReport& report);
EinsumReport Decode(const v1::EinsumReport& message);

}  // namespace einloom::wire

#endif  // WIRE_OPTIMIZE_H_
