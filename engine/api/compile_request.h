// What to compile ahead of time, and how.
#ifndef ENGINE_API_COMPILE_REQUEST_H_
#define ENGINE_API_COMPILE_REQUEST_H_

#include <optional>

#include "engine/aot/einsum_graph.h"
#include "engine/aot/settings.h"
#include "engine/api/domain_requests.h"
#include "engine/api/loaded_model.h"

namespace einloom {

// It has exactly one of the three.
struct CompileRequest {
  CompileSettings settings;
  std::optional<aot::Einsum> einsum;
  std::optional<InferRequest> op;  // An argument with a value is a constant of the code.
  std::optional<ModelSource> model;
};

}  // namespace einloom

#endif  // ENGINE_API_COMPILE_REQUEST_H_
