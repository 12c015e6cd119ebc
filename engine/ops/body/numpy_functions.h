// NumPy's functions on single numbers. Unlike those of `math` they keep a float's type, so they
// work in float32 on a float32. Their results are never weak.
#ifndef ENGINE_OPS_BODY_NUMPY_FUNCTIONS_H_
#define ENGINE_OPS_BODY_NUMPY_FUNCTIONS_H_

#include <span>
#include <string_view>

#include "engine/ops/body/stage.h"

namespace einloom::ops::body {

// `name` is without its "np.".
Num CallNumpy(Stage& stage, std::string_view name, std::span<const Object> arguments);

}  // namespace einloom::ops::body

#endif  // ENGINE_OPS_BODY_NUMPY_FUNCTIONS_H_
