// What the engine answers about the ranges in a model.
#ifndef ENGINE_API_ANALYSED_MODEL_H_
#define ENGINE_API_ANALYSED_MODEL_H_

#include <optional>

#include "engine/api/optimized_model.h"
#include "engine/ranges/requests.h"

namespace einloom {

// What the request adds to a default timeout. A conversion runs the model a hundred times or so,
// and the converted model has a search of its own.
inline double ExtraSecondsFor(const RangesRequest& request) {
  constexpr double kSecondsToMeasure = 600;
  return request.search_seconds * (request.convert ? 2 : 1) + (request.as ? kSecondsToMeasure : 0);
}

struct AnalysedModel {
  RangesResult result;
  // With RangesRequest::convert, for SaveModel or SerializeModel. It has no reports on Einsum
  // nodes.
  std::optional<OptimizedModel> converted;
};

}  // namespace einloom

#endif  // ENGINE_API_ANALYSED_MODEL_H_
