// The two entrances to this folder. Both check the request, and throw Error (kInvalidArgument)
// naming the place that is wrong.
#ifndef ENGINE_RANGES_ANALYSIS_H_
#define ENGINE_RANGES_ANALYSIS_H_

#include <optional>

#include "engine/graph/model.h"
#include "engine/model/services.h"
#include "engine/ranges/requests.h"

namespace einloom::ranges {

AbstractResult AnswerQuery(const AbstractRequest& request, const model::Services& services);

struct Analysis {
  RangesResult result;
  std::optional<graph::Model> converted;  // It has the inputs and outputs of the original.
};

Analysis AnalyseModel(const graph::Model& model, const RangesRequest& request,
                      const model::Services& services);

}  // namespace einloom::ranges

#endif  // ENGINE_RANGES_ANALYSIS_H_
