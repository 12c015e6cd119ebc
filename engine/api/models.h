// The part of the facade that serves models: it joins the reader of ONNX to the compiler, and times
// and limits the runs.
#ifndef ENGINE_API_MODELS_H_
#define ENGINE_API_MODELS_H_

#include "engine/api/analysed_model.h"
#include "engine/api/loaded_model.h"
#include "engine/api/optimized_model.h"
#include "engine/model/services.h"

namespace einloom {

// What `services` refers to must outlive the result.
KeptModel PrepareModel(const ModelSource& source, const model::Services& services,
                       double default_timeout_seconds);

OptimizedModel RewriteModel(const ModelSource& source, const RewriteOptions& options,
                            const model::Services& services, double default_timeout_seconds);

AnalysedModel FindRanges(const ModelSource& source, RangesRequest request,
                         const model::Services& services, double default_timeout_seconds);

}  // namespace einloom

#endif  // ENGINE_API_MODELS_H_
