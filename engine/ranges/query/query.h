// Answers a query about abstract tensors, by turning it into an ONNX graph and bounding that.
#ifndef ENGINE_RANGES_QUERY_QUERY_H_
#define ENGINE_RANGES_QUERY_QUERY_H_

#include "engine/model/services.h"
#include "engine/ranges/requests.h"

namespace einloom::ranges {

// Throws Error (kInvalidArgument), naming the place in the request that is wrong.
AbstractResult AnswerQuery(const AbstractRequest& request, const model::Services& services);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_QUERY_QUERY_H_
