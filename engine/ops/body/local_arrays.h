// The arrays that a body makes for itself, with np.zeros and its like.
#ifndef ENGINE_OPS_BODY_LOCAL_ARRAYS_H_
#define ENGINE_OPS_BODY_LOCAL_ARRAYS_H_

#include <optional>
#include <span>
#include <string_view>

#include "engine/ops/body/stage.h"

namespace einloom::ops::body {

// Gives nothing unless `name` is such a function of NumPy's, without its "np.".
std::optional<Object> MakeArray(Stage& stage, std::string_view name,
                                std::span<const Object> arguments);

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_LOCAL_ARRAYS_H_
